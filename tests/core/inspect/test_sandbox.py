"""What Inspect's own checks leave out."""

import subprocess
import sys

import pytest

from guestyard.inspect import GuestyardConfig
from guestyard.inspect.config import config_from
from guestyard.types.errors import ApiError, JobFailedError, SetupError


def test_a_configuration_is_an_image_or_a_file_however_that_was_saved(tmp_path):
    file = tmp_path / "a.toml"
    file.write_bytes(b'\xef\xbb\xbfimage = "big"\r\nnetwork = ["example.org"]\r\n')
    assert config_from(str(file)) == GuestyardConfig(image="big", network=["example.org"])
    assert config_from("big") == config_from(str(tmp_path / "big")) == GuestyardConfig(image="big")

    for content, why in [
        ("imgae = 'a'", "imgae"),
        ("image =", "line 1|end of document"),
        ("setup = 1", "setup"),
    ]:
        file.write_text(content)
        with pytest.raises(SetupError, match=why):
            config_from(str(file))
    for given, why in [("missing.toml", "No such file"), ("compose.yaml", "Compose")]:
        with pytest.raises(SetupError, match=why):
            config_from(given)


@pytest.mark.slow
def test_the_service_and_the_client_do_not_import_inspect():
    modules = "guestyard.inspect, guestyard_cli.main, guestyard_api.service, guestyard_worker.service"
    subprocess.run(
        [sys.executable, "-c", f"import sys; sys.modules['inspect_ai'] = None; import {modules}"], check=True
    )


@pytest.mark.slow
async def test_commands_and_their_faults_look_as_inspect_expects(yard, sandbox_in, monkeypatch):
    from inspect_ai.util import OutputLimitExceededError, SandboxUnavailableError

    monkeypatch.setenv("TOKEN", "hunter2-abc")
    async with sandbox_in(yard, GuestyardConfig(secrets=["TOKEN"], env={"A": "b"})) as sandbox:
        said = (await sandbox.exec(["sh", "-c", "echo $A ${#TOKEN} $TOKEN"], user="agent")).stdout
        assert (said.startswith("b 11 "), "hunter2" in said) == (True, False)
        for command, cwd, code in [
            (["no-such-program"], None, 127),
            (["cd", "/"], None, 127),
            (["A=b", "true"], None, 127),
            (["true"], "no such folder", 1),
            (["sh", "-c", "/etc/passwd"], None, 126),
        ]:
            ran = await sandbox.exec(command, cwd=cwd)
            assert (ran.returncode, ran.success, bool(ran.stderr)) == (code, False, True), command

        await sandbox.write_file("lines", "a\r\nb\r")
        assert await sandbox.read_file("lines") == "a\r\nb\r"
        with pytest.raises(TimeoutError) as late:
            await sandbox.exec(["sh", "-c", "echo so far; sleep 600"], timeout=4)
        assert "so far" in late.value.truncated_output
        with pytest.raises(OutputLimitExceededError):
            await sandbox.exec(["head", "-c", "11M", "/dev/zero"])
        with pytest.raises(ValueError, match="embedded null byte"):
            await sandbox.exec(["echo", "\0"])

        assert (await sandbox.connection()).command == f"guestyard shell {sandbox.guest.job_id}"
        await yard.final(await yard.client().cancel(sandbox.guest.job_id))
        for use in (sandbox.exec(["true"]), sandbox.read_file("lines"), sandbox.write_file("a", "")):
            with pytest.raises(SandboxUnavailableError):
                await use


@pytest.mark.slow
async def test_a_guest_that_cannot_start_says_why_and_is_not_left(yard, sandbox_in):
    from inspect_ai.util import SandboxUserUnsupportedError

    for config, error, why in [
        ("nowhere", ApiError, "no such image"),
        (GuestyardConfig(secrets=["NOT_SET"]), SetupError, "NOT_SET"),
        (GuestyardConfig(setup=["echo broken; false"]), JobFailedError, "broken"),
        (GuestyardConfig(user="root"), SandboxUserUnsupportedError, "root"),
    ]:
        with pytest.raises(error, match=why):
            async with sandbox_in(yard, config):
                pass
    await yard.settles()
