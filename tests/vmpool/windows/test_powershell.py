"""The runner's PowerShell scripts, run by the runner's own code under PowerShell 7."""

import base64

import pytest

from guestyard_vmpool.runner import posix, shells
from guestyard_vmpool.runner.capture import Capture
from guestyard_vmpool.runner.commands import run_command
from guestyard_vmpool.runner.state import State
from guestyard_vmpool.screen.clipboard import CLIPBOARDS
from tests.vmpool.windows.rig import QUIET, pwsh

pytestmark = pytest.mark.slow


@pytest.fixture
def run(tmp_path, monkeypatch):
    program, folder = pwsh(), tmp_path / "the runner's [folder]"
    folder.mkdir()
    monkeypatch.setattr(posix, "script", lambda stem, text, _: shells.powershell(stem, text, program))
    monkeypatch.chdir(tmp_path)
    for name, value in QUIET.items():
        monkeypatch.setenv(name, value)

    def run(command):
        capture = Capture()
        request = {"id": "a1", "command": command, "timeout_seconds": 100}
        result = run_command(request, State(folder), capture, publish=lambda _: None)
        assert result["state"] == "exited"
        assert not list((folder / "scripts").iterdir())
        output = base64.b64decode(capture.final()["head"]).decode()
        assert "CLIXML" not in output
        assert "\x1b" not in output
        return result["exit_code"], output

    return run


@pytest.mark.parametrize(
    ("command", "code", "shown"),
    [
        ("'fine' # a comment", 0, "fine"),
        ("'before'; exit 7; 'after'", 7, "before"),
        ("sh -c 'echo native >&2; exit 3'", 3, "native"),
        ("if ($true) { sh -c 'echo piped; exit 4' | ForEach-Object { $_ } }", 4, "piped"),
        ("sh -c 'exit 3'; 'recovered'", 0, "recovered"),
        ("sh -c 'exit 3'; 'forgiven'; exit 0", 0, "forgiven"),
        ("'early'; return; exit 9", 0, "early"),
        ("throw 'gave up'; 'after'", 1, "gave up"),
        ("Get-Item no-such-file", 1, "no-such-file"),
        ("$ErrorActionPreference = 'Stop'; Get-Item no-such-file; 'after'", 1, "no-such-file"),
        ("Set-StrictMode -Version Latest; No-SuchCommand", 1, "No-SuchCommand"),
        ("No-SuchCommand; 'went on'", 0, "went on"),
        ("$unfinished =", 1, "ParserError"),
        (
            "using namespace System.Text\nparam($x = 'declared')\n[StringBuilder]::new($x).ToString()",
            0,
            "decl",
        ),
        ("[pscustomobject]@{ Name = 'a table' }; exit 2", 2, "a table"),
        ("[pscustomobject]@{ Name = 'a table' }", 0, "a table"),
        # What Windows PowerShell makes of a program that succeeds but writes to standard error under 2>&1.
        ("Write-Error chatter -ErrorId NativeCommandError", 0, "chatter"),
    ],
)
def test_the_exit_code_is_that_of_the_last_statement(run, command, code, shown):
    exit_code, output = run(command)
    assert (exit_code, shown in output) == (code, True), output
    assert "after" not in output.splitlines()


def test_any_text_arrives_and_returns_unchanged(run):
    text = 'é € 日本 🙂 "double" \'single\' `tick` $HOME %PATH% ^&|<> \\" trailing\\\n\tsecond line'
    assert run(f"@'\n{text}\n'@") == (0, text + "\n")


def test_a_command_may_be_longer_than_any_command_line(run):
    assert run(f"'{'x' * 200_000}'.Length") == (0, "200000\n")


def test_progress_is_silent_and_the_other_streams_are_plain_text(run):
    _, output = run("Write-Progress busy -PercentComplete 5; Write-Host told; Write-Warning warned")
    assert output == "told\nWARNING: warned\n"


def test_nothing_waits_for_input(run):
    code, output = run("cat; [Console]::In.ReadToEnd().Length; Read-Host name")
    assert code == 1
    assert output.startswith("0\n")
    assert "NonInteractive" in output


def test_a_program_writes_straight_to_the_output(run):
    assert run("printf 'no newline'") == (0, "no newline")


def test_files_are_utf8_unless_the_command_says_otherwise(run, tmp_path):
    _, output = run("'é' > made; Get-Content made; $PSDefaultParameterValues['Out-File:Encoding']")
    assert output == "é\nUTF8\n"
    assert (tmp_path / "made").read_text("utf-8-sig") == "é\n"


def test_the_clipboard_is_given_the_text_with_windows_line_ends(run):
    stand_in = "function Set-Clipboard($Value) { [Console]::Write($Value) }\n"
    assert run(stand_in + CLIPBOARDS["windows"].command("é '$x'\n日本")) == (0, "é '$x'\r\n日本")
