"""A Windows VM as seen through QEMU's guest agent, which runs as SYSTEM and has no desktop."""

import base64
import re
import subprocess
from collections.abc import Sequence

from guestyard_vmpool.providers.file_piece import FilePiece
from guestyard_vmpool.providers.interface import GuestPaths

# With -EncodedCommand, PowerShell would write its own errors and progress as CLIXML.
_PRELUDE = """
$ErrorActionPreference = 'Stop'
$ProgressPreference = 'SilentlyContinue'
trap { [Console]::Error.WriteLine($_.Exception.Message); exit 1 }
"""

_NEED_USER = """
$user = (Get-CimInstance Win32_ComputerSystem).UserName
if (-not $user) { throw 'Nobody is logged on. The template needs automatic logon.' }
"""

# A user has a name some time before the desktop appears.
_NEED_EXPLORER = """
if (-not (Get-Process explorer -ErrorAction SilentlyContinue)) { throw 'The desktop has not started.' }
"""

# In Python, which starts in a fraction of PowerShell's time. It passes through cmd as one quoted argument.
_WRITE = (
    "import binascii, os, sys; path = bytes.fromhex(sys.argv[1]).decode(); "
    "os.makedirs(os.path.dirname(path), exist_ok=True); "
    "file = open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_BINARY), 'wb'); "
    "file.truncate(int(sys.argv[2])); file.seek(int(sys.argv[3])); "
    "file.write(binascii.a2b_base64(sys.stdin.read())); file.close()"
)

# S-1-5-4 is whoever is logged on, who could otherwise not delete what SYSTEM writes. A task's defaults
# would end it after three days, run it at low priority, and refuse a start while its children live.
_START = """
$python = @(Get-Command pythonw.exe -CommandType Application -ErrorAction SilentlyContinue)
if (-not $python) { throw 'pythonw.exe is not on the machine PATH. Install Python for all users.' }
$null = icacls.exe $folder /grant '*S-1-5-4:(OI)(CI)M' /Q
$task = @{
    Action = New-ScheduledTaskAction -Execute $python[0].Source -Argument $arguments
    Principal = New-ScheduledTaskPrincipal -UserId $user -LogonType Interactive -RunLevel Highest
    Trigger = New-ScheduledTaskTrigger -AtLogOn -User $user
    Settings = New-ScheduledTaskSettingsSet -ExecutionTimeLimit ([TimeSpan]::Zero) -Priority 4 `
        -MultipleInstances Parallel -AllowStartIfOnBatteries -DontStopIfGoingOnBatteries
}
$null = Register-ScheduledTask -TaskName Guestyard @task -Force
Start-ScheduledTask -TaskName Guestyard
"""


def _literal(text: str) -> str:
    # PowerShell takes the curly single quotes for quotes too.
    return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", text) + "'"


def _powershell(script: str, **values: str) -> list[str]:
    assignments = "".join(f"${name} = {_literal(value)}\n" for name, value in values.items())
    encoded = base64.b64encode((_PRELUDE + assignments + script).encode("utf-16-le")).decode()
    return ["powershell.exe", "-NoProfile", "-NonInteractive", "-EncodedCommand", encoded]


class Windows:
    takes_long_commands = False
    paths = GuestPaths(runner="C:/ProgramData/Guestyard", project="C:/project")

    def make_folder(self, path: str) -> list[str]:
        return _powershell("$null = [IO.Directory]::CreateDirectory($path)", path=path)

    def write_piece(self, piece: FilePiece, exit_code: int | None) -> list[str]:
        arguments = [piece.path.encode().hex(), str(piece.file_size), str(piece.offset)]
        ending = [] if exit_code is None else ["&", "exit", str(exit_code)]
        return ["cmd.exe", "/d", "/c", "python.exe", "-I", "-S", "-c", _WRITE, *arguments, *ending]

    def start_python(self, arguments: Sequence[str]) -> list[str]:
        # pythonw, because python would put a console window on the desktop.
        line = subprocess.list2cmdline(["-I", "-S", *arguments])
        return _powershell(_NEED_USER + _START, folder=self.paths.runner.replace("/", "\\"), arguments=line)

    def need_desktop(self) -> list[str]:
        return _powershell(_NEED_USER + _NEED_EXPLORER)

    def release_address(self) -> list[str]:
        return ["cmd.exe", "/d", "/c", "ipconfig.exe", "/release"]
