"""A key with an old and a new secret."""

import json

import pytest

from guestyard import AsyncClient
from guestyard.settings.loading import load_settings
from guestyard.types.errors import SetupError

OLD, NEW = "the-old-secret-0123", "the-new-secret-0123"


def load(**values):
    return load_settings(environ={f"GUESTYARD_KEYS__{name}": value for name, value in values.items()})


async def test_both_secrets_are_the_same_owner(deploy):
    api = await deploy(keys={"alice": {"secret": [NEW, OLD]}}).serve(worker=False)
    async with AsyncClient(api.url, OLD) as old, AsyncClient(api.url, NEW) as new:
        assert (await new.get((await old.submit(script="true")).id)).owner == "alice"
    assert (await api.http("alice").get("/v1/jobs")).status_code == 401


def test_the_list_can_come_from_a_variable_or_from_files(tmp_path):
    files = [tmp_path / "new", tmp_path / "old"]
    for file, secret in zip(files, (NEW, OLD), strict=True):
        file.write_text(f"{secret}\n")

    for values in ({"A__SECRET": json.dumps([NEW, OLD])}, {"A__SECRET_FILE": json.dumps(files, default=str)}):
        assert [each.get_secret_value() for each in load(**values).keys["a"].secret] == [NEW, OLD]


@pytest.mark.parametrize(
    ("secrets", "why"),
    [([], "at least 1 item"), ([NEW, ""], "at least 16"), ([NEW, OLD], "a and b have the same secret")],
)
def test_each_secret_is_checked_and_none_is_shown(secrets, why):
    with pytest.raises(SetupError, match=why) as raised:
        load(A__SECRET=json.dumps(secrets), B__SECRET=OLD)
    assert "secret-0123" not in str(raised.value)


@pytest.mark.parametrize("text", [f"[{NEW},{OLD}]", f"['{NEW}', '{OLD}']", f'["{NEW}", "{OLD}",]'])
def test_a_list_with_wrong_quotes_is_not_taken_for_one_secret(text):
    with pytest.raises(SetupError, match=r"keys\.a\.secret: looks like a list") as raised:
        load(A__SECRET=text)
    assert "secret-0123" not in str(raised.value)
