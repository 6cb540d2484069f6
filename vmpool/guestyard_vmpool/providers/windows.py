"""A Windows VM as seen through QEMU's guest agent, which runs as SYSTEM and has no desktop."""

import base64
import re
import subprocess
from collections.abc import Sequence

from guestyard_vmpool.providers.file_piece import INPUT_CHARACTERS, SMALL_PIECE_BYTES, FilePiece
from guestyard_vmpool.providers.interface import GuestPaths
from guestyard_vmpool.runner.tls_links import PORT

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
    "data = sys.stdin.buffer.read(); "
    "file.write(data if sys.argv[4] == 'raw' else binascii.a2b_base64(data)); file.close()"
)

# S-1-5-4 is whoever is logged on, who could otherwise not delete what SYSTEM writes. A task's defaults
# would end it after three days, run it at low priority, and refuse a start while its children live.
# Without the firewall rule, a dialog would cover the desktop as soon as the runner listened.
_START = """
$python = @(Get-Command pythonw.exe -CommandType Application -ErrorAction SilentlyContinue)
if (-not $python) { throw 'pythonw.exe is not on the machine PATH. Install Python for all users.' }
$null = icacls.exe $folder /grant '*S-1-5-4:(OI)(CI)M' /Q
$null = netsh.exe advfirewall firewall add rule name=Guestyard dir=in action=allow `
    protocol=TCP localport=$port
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
    large_piece_bytes = INPUT_CHARACTERS
    paths = GuestPaths(runner="C:/ProgramData/Guestyard", project="C:/project")

    def make_folder(self, path: str) -> list[str]:
        return _powershell("$null = [IO.Directory]::CreateDirectory($path)", path=path)

    def write_piece(self, piece: FilePiece) -> tuple[list[str], str]:
        """A command line is short here, so a large piece fills the input, one character to a byte."""
        form = "raw" if len(piece.data) > SMALL_PIECE_BYTES else "base64"
        arguments = [piece.path.encode().hex(), str(piece.file_size), str(piece.offset), form]
        ending = [] if piece.exit_code is None else ["&", "exit", str(piece.exit_code)]
        command = ["cmd.exe", "/d", "/c", "python.exe", "-I", "-S", "-c", _WRITE, *arguments, *ending]
        return command, (piece.data if form == "raw" else base64.b64encode(piece.data)).decode("latin-1")

    def start_python(self, arguments: Sequence[str]) -> list[str]:
        # pythonw, because python would put a console window on the desktop.
        line = subprocess.list2cmdline(["-I", "-S", *arguments])
        folder = self.paths.runner.replace("/", "\\")
        return _powershell(_NEED_USER + _START, folder=folder, arguments=line, port=str(PORT))

    def need_desktop(self) -> list[str]:
        return _powershell(_NEED_USER + _NEED_EXPLORER)

    def release_address(self) -> list[str]:
        return ["cmd.exe", "/d", "/c", "ipconfig.exe", "/release"]
