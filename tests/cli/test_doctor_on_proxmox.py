import json

import pytest

from tests.rig.deployment import secret
from tests.rig.proxmox import RealVm, StandIn
from tests.rig.vm import BUILD_SECONDS


async def checks_of(terminal, deploy, instance, *options):
    yard = deploy(instances={"pve": instance})
    del yard.values["models"]
    yard.configure()
    done = await terminal.run("doctor", "--config", yard.config, "--json", *options)
    report = (yard.settings.data_dir / "doctor-report.json").read_text()
    assert ("doctor-report.json" in done.err, instance["token_secret"] in report) == (True, False)
    assert len(json.loads(report)["checks"]) == len(json.loads(done.out)["checks"])
    return done.code, json.loads(done.out)["checks"]


@pytest.mark.slow
async def test_doctor_names_an_instance_that_it_cannot_use_and_keeps_its_secret(terminal, deploy):
    with StandIn() as pve:
        code, checks = await checks_of(terminal, deploy, pve.instance(token_secret="wrong-hunter2"), "--live")

    failed = [check["subject"] for check in checks if check["fix"]]
    assert (code, failed) == (1, ["instances.pve", "instances.pve.images.ubuntu"])
    assert "hunter2" not in json.dumps(checks)


@pytest.mark.slow
@pytest.mark.timeout(BUILD_SECONDS + 400)
async def test_doctor_live_tries_a_real_desktop_through_proxmox_and_removes_it(terminal, deploy):
    with StandIn(machines=RealVm) as pve:
        del pve.template.config["net0"]
        instance = pve.instance(images={"ubuntu": {"desktop": True, "network": "none"}})
        code, checks = await checks_of(terminal, deploy, instance, "--live")
        assert (len(pve.cloned), pve.guests()) == (1, [])

    assert code == 0, "\n".join(check["detail"] for check in checks if check["fix"])
    live = [check["name"] for check in checks if check["subject"].endswith("ubuntu")]
    assert live == [
        "lease",
        "UTF-8",
        "exit codes",
        "tree kill",
        "files",
        "network",
        "a visible window",
        "typing",
        "clock after a pause",
        "link",
        "destroy",
    ]


@pytest.mark.slow
async def test_the_pool_says_that_the_slow_path_is_in_use_and_how_to_get_the_fast_one(terminal, deploy):
    with StandIn() as pve:
        yard = await deploy(instances={"pve": pve.instance()}).serve()
        await yard.run(script="true")
        shown = await terminal.run("pool", "--url", yard.url, "--key", secret("alice"))
        await yard.close()

    assert "pve through the guest agent, which is slow. The instance has no guest_subnets" in " ".join(
        shown.out.split()
    )


@pytest.mark.slow
async def test_a_report_that_cannot_be_written_where_it_was_asked_for_is_an_error(terminal):
    (terminal.folder / "file").touch()
    done = await terminal.run("doctor", "--report", "file/report.json")
    assert (done.code, "Cannot write the report to file/report.json" in done.err) == (2, True)
