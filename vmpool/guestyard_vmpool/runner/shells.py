"""How the text of a command becomes files and a command line, for each shell."""

from __future__ import annotations

import codecs
import re
import shutil
from pathlib import Path
from typing import NamedTuple

# Out-Default writes a table that `exit` would otherwise cut off, and leaves programs their own output.
# Under 2>&1, Windows PowerShell takes any line on a program's standard error for a failure.
_POWERSHELL_START = """
$global:ProgressPreference = 'SilentlyContinue'
$global:OutputEncoding = [Text.UTF8Encoding]::new($false)
[Console]::OutputEncoding = $global:OutputEncoding
('Get-Content', 'Set-Content', 'Add-Content', 'Out-File', 'Import-Csv', 'Export-Csv').ForEach({
    $global:PSDefaultParameterValues["${_}:Encoding"] = 'UTF8'
})
function Get-GuestyardExitCode($Succeeded) {
    if ($Succeeded) { return 0 }
    if ($global:LASTEXITCODE) { return $global:LASTEXITCODE }
    $cause = if ($global:Error.Count) { $global:Error[0] -as [Management.Automation.ErrorRecord] }
    if ($cause -and $cause.FullyQualifiedErrorId -like 'NativeCommandError*') { return 0 }
    return 1
}
$global:LASTEXITCODE = 0
& ($PSCommandPath -replace '-start.ps1$', '.ps1') | Out-Default
if (-not $? -and -not $global:LASTEXITCODE) { exit 1 }
exit $global:LASTEXITCODE
"""
# Only inside the script does $? tell how its last statement went. The ; keeps an unfinished one an error.
_POWERSHELL_END = "\n\n;exit (Get-GuestyardExitCode $?)\n"

# cmd decodes a batch file by the console's code page, so that is set from another file first.
_BATCH_START = """@echo off
"%SystemRoot%\\System32\\chcp.com" 65001 >nul
call "%~dp0{name}"
exit %errorlevel%
"""


class Script(NamedTuple):
    files: dict[Path, bytes]
    command: list[str]


def bash(stem: Path, text: str) -> Script:
    named = text[2:].partition("\n")[0].strip().split(None, 1) if text.startswith("#!") else None
    program = [shutil.which("bash") or "/bin/sh"] if named is None else named
    return Script({stem: text.encode()}, [*program, str(stem)])


def powershell(stem: Path, text: str, program: str) -> Script:
    start, script = Path(f"{stem}-start.ps1"), Path(f"{stem}.ps1")
    # Without the mark, Windows PowerShell reads a script in the ANSI code page.
    files = {start: _POWERSHELL_START.encode(), script: codecs.BOM_UTF8 + (text + _POWERSHELL_END).encode()}
    # -File, because -Command and -EncodedCommand write errors as CLIXML.
    options = ["-NoLogo", "-NoProfile", "-NonInteractive", "-ExecutionPolicy", "Bypass", "-File"]
    return Script(files, [program, *options, str(start)])


def batch(stem: Path, text: str, program: str) -> Script:
    start, script = Path(f"{stem}-start.cmd"), Path(f"{stem}.cmd")
    texts = {start: _BATCH_START.format(name=script.name), script: text + "\n"}
    # With bare newlines, cmd misses labels and splits lines of UTF-8 in the wrong place.
    files = {path: re.sub("\r?\n", "\r\n", content).encode() for path, content in texts.items()}
    return Script(files, [program, "/d", "/c", "call", str(start)])
