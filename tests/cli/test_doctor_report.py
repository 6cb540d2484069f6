import json

import pytest

from guestyard_cli.commands.doctor_report import write_report


def test_a_report_holds_no_secret_even_where_a_server_has_repeated_one(deploy, tmp_path):
    image = {"template": 9000, "env": {"TOKEN": "hunter2-variable"}}
    instance = {"provider": "proxmox", "url": "https://pve.example.org", "images": {"ubuntu": image}}
    model = {"base_url": "http://127.0.0.1:1", "name": "m", "api_key": 'hunter2-"key'}
    yard = deploy(
        "redis://:hunter2-redis@127.0.0.1:1/0",
        instances={"pve": instance | {"token_id": "a@pve!b", "token_secret": "hunter2-token"}},
        models={"default": model | {"headers": {"api-key": "hunter2-header"}}},
    )
    detail = 'hunter2-redis, hunter2-token, hunter2-"key and https://me:hunter2-url@example.org'
    write_report(
        tmp_path / "new/report.json",
        yard.settings,
        [{"ok": False, "detail": detail, "fix": "hunter2-header"}],
    )

    report = json.loads(text := (tmp_path / "new/report.json").read_text())
    assert "hunter2" not in text
    assert report["checks"][0]["detail"] == "[hidden], [hidden], [hidden] and https://[hidden]@example.org"
    assert report["instances"]["pve"]["images"]["ubuntu"]["template"] == [9000]


@pytest.mark.parametrize(
    "url",
    [
        "redis://:hunter2%2Fx@127.0.0.1:1/0",
        "unix:///absent.sock?db=0&password=hunter2%2Fx",
        "redis+sentinel://127.0.0.1:1/main?sentinel_password=hunter2/x",
    ],
)
def test_nor_a_password_as_it_was_sent_to_redis(deploy, tmp_path, url):
    write_report(tmp_path / "report.json", deploy(url).settings, [{"detail": "'AUTH' 'hunter2/x' on db 0"}])
    checks = json.loads((tmp_path / "report.json").read_text())["checks"]
    assert checks == [{"detail": "'AUTH' '[hidden]' on db 0"}]
