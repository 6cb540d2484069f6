"""What the guest agent is told to run, and every other PowerShell text that is shipped."""

import base64
import json
import subprocess
import sys
from pathlib import Path

import pytest

from guestyard_vmpool.link.program import program_files
from guestyard_vmpool.pool.trial import _COMMANDS
from guestyard_vmpool.providers.systems import SYSTEMS
from guestyard_vmpool.runner import posix, shells
from tests.rig.basics import ROOT
from tests.vmpool.windows.rig import run_pwsh

WINDOWS = SYSTEMS["windows"]

# Windows's own commands, each with the parameters that it has there. They print what they are given.
SCHEDULER = """
function Get-CimInstance($ClassName) { @{ UserName = $env:LOGGED_ON } }
function icacls.exe { [Console]::WriteLine((ConvertTo-Json $args -Compress)) }
function netsh.exe { [Console]::WriteLine((ConvertTo-Json "$args")) }
function New-ScheduledTaskAction { [CmdletBinding()] param($Execute, $Argument) $PSBoundParameters }
function New-ScheduledTaskPrincipal {
    [CmdletBinding()] param($UserId, $LogonType, $RunLevel) $PSBoundParameters
}
function New-ScheduledTaskTrigger { [CmdletBinding()] param([switch]$AtLogOn, $User) $User }
function New-ScheduledTaskSettingsSet {
    [CmdletBinding()] param([string]$ExecutionTimeLimit, $Priority, $MultipleInstances,
        [switch]$AllowStartIfOnBatteries, [switch]$DontStopIfGoingOnBatteries)
    "$ExecutionTimeLimit $MultipleInstances"
}
function Register-ScheduledTask {
    [CmdletBinding()] param($TaskName, $Action, $Principal, $Trigger, $Settings, [switch]$Force)
    [Console]::WriteLine((ConvertTo-Json $PSBoundParameters -Compress))
}
function Start-ScheduledTask($TaskName) { [Console]::WriteLine((ConvertTo-Json $TaskName)) }
"""

PARSE = """
$new = 'QuestionMark', 'QuestionQuestion', 'QuestionQuestionEquals', 'QuestionDot', 'AndAnd', 'OrOr'
foreach ($file in Get-ChildItem $env:FOLDER) {
    $tokens = $errors = $null
    $null = [Management.Automation.Language.Parser]::ParseFile($file.FullName, [ref]$tokens, [ref]$errors)
    "$($file.Name):$($errors.Message)$(($tokens | Where-Object Kind -in $new).Text)"
}
"""


def text_of(command):
    return base64.b64decode(command[-1]).decode("utf-16-le")


def program(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def start_python(tmp_path, user):
    command = WINDOWS.start_python(["C:/Program Data/it's.pyz", "C:/project"])
    (tmp_path / "scheduler.ps1").write_text(SCHEDULER)
    script = f". '{tmp_path}/scheduler.ps1'\n{text_of(command)}"
    encoded = base64.b64encode(script.encode("utf-16-le")).decode()
    return run_pwsh(*command[1:-1], encoded, LOGGED_ON=user, PATH=f"{tmp_path}:/usr/bin:/bin")


def test_commands_for_the_guest_agent_are_short_and_need_no_quoting():
    for command in (WINDOWS.make_folder('C:/é "x"'), WINDOWS.start_python(["C:/日本/runner.pyz", "a b"])):
        line = subprocess.list2cmdline(command)
        assert line == " ".join(command)
        assert line.isascii()
        assert len(line) < 8191


def test_each_file_of_the_runner_fits_in_one_write_with_room_to_spare():
    assert max(map(len, program_files().values())) < 30_000


def test_batch_files_are_utf8_with_windows_line_ends_and_no_mark():
    script = shells.batch(Path("a1"), "echo é\necho b\r\n", "cmd.exe")
    assert script.files[Path("a1.cmd")] == "echo é\r\necho b\r\n\r\n".encode()
    start = script.files[Path(script.command[-1])]
    assert start.index(b"65001") < start.index(b"a1.cmd")


def test_linux_refuses_a_shell_that_it_does_not_have():
    with pytest.raises(ValueError, match="no shell named cmd"):
        posix.script(Path("a1"), "dir", "cmd")


@pytest.mark.slow
def test_the_runner_type_checks_as_a_windows_program(tmp_path):
    options = ["--platform", "win32", "--cache-dir", tmp_path, "-m", "guestyard_vmpool.runner.serve"]
    done = subprocess.run([sys.executable, "-m", "mypy", *options], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.slow
def test_a_folder_of_any_name_is_made_and_may_be_made_again(tmp_path):
    folder = tmp_path / "deep" / 'it\'s \u2019é\u2018 $HOME [x] `n; "q"'
    for _ in range(2):
        done = run_pwsh(*WINDOWS.make_folder(str(folder))[1:])
        assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert list(folder.parent.iterdir()) == [folder]


@pytest.mark.slow
def test_python_is_started_as_a_task_on_the_desktop_of_whoever_is_logged_on(tmp_path):
    program(tmp_path / "pythonw.exe", "")
    done = start_python(tmp_path, r"GUEST\agent")
    assert (done.returncode, done.stderr) == (0, "")
    access, rule, task, started = map(json.loads, done.stdout.splitlines())
    assert access[:3] == [r"C:\ProgramData\Guestyard", "/grant", "*S-1-5-4:(OI)(CI)M"]
    assert rule.endswith("add rule name=Guestyard dir=in action=allow protocol=TCP localport=7439")
    line = '-I -S "C:/Program Data/it\'s.pyz" C:/project'
    assert task["Action"] == {"Execute": f"{tmp_path}/pythonw.exe", "Argument": line}
    assert task["Principal"] == {"UserId": r"GUEST\agent", "LogonType": "Interactive", "RunLevel": "Highest"}
    assert task["Settings"] == "00:00:00 Parallel"
    assert started == task["TaskName"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("user", "message"), [("", "Nobody is logged on."), ("agent", "pythonw.exe is not on the machine PATH.")]
)
def test_a_start_that_cannot_work_says_why_in_one_line(tmp_path, user, message):
    done = start_python(tmp_path, user)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith(message)
    assert done.stderr.count("\n") == 1


@pytest.mark.slow
def test_the_desktop_is_ready_only_once_explorer_runs():
    def ask(processes):
        functions = (
            f"function Get-CimInstance {{ @{{ UserName = 'a' }} }}; function Get-Process {{ {processes} }}"
        )
        done = run_pwsh("-NoProfile", "-Command", f"{functions}\n{text_of(WINDOWS.need_desktop())}")
        return done.returncode, done.stderr

    assert (ask(""), ask("1")) == ((1, "The desktop has not started.\n"), (0, ""))


@pytest.mark.slow
def test_every_script_parses_and_uses_no_operator_that_windows_powershell_lacks(tmp_path):
    texts = {path.name: path.read_text() for path in (ROOT / "ops").rglob("*.ps1")}
    texts |= {"folder": text_of(WINDOWS.make_folder("C:/a")), "start": text_of(WINDOWS.start_python(["a"]))}
    texts |= vars(_COMMANDS["windows"])
    for path, content in shells.powershell(Path("run"), "dir", "").files.items():
        texts[path.name] = content.decode("utf-8-sig")
    # Windows PowerShell would read anything else in the ANSI code page.
    assert all(text.isascii() for text in texts.values())
    for name, text in (texts | {"too-new": "a && b"}).items():
        (tmp_path / name).write_text(text)
    done = run_pwsh("-NoProfile", "-Command", PARSE, FOLDER=str(tmp_path))
    assert set(done.stdout.splitlines()) == {f"{name}:" for name in texts} | {"too-new:&&"}
