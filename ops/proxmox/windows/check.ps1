# The node runs this through the guest agent until it succeeds, or reports "guestyard: failed".
Get-Content "$PSScriptRoot/report" -ErrorAction SilentlyContinue
if (-not (Test-Path "$PSScriptRoot/provisioned")) { exit 1 }
# The guest agent has Python on its PATH only after the restart.
if (-not (Get-Command pythonw.exe -ErrorAction SilentlyContinue)) { exit 1 }
# What Windows does after its first restart would otherwise be done again in every clone.
$settled = Get-Process explorer -ErrorAction SilentlyContinue |
    Where-Object { $_.StartTime -lt (Get-Date).AddMinutes(-4) }
if (-not $settled) { exit 1 }

function Stop-Build($Reason) {
    "guestyard: $Reason", 'guestyard: failed'
    exit 1
}

python.exe -c 'import pip, ssl, tkinter'
if ($LASTEXITCODE -ne 0) { Stop-Build 'Python cannot import one of pip, ssl and tkinter.' }
if (-not (Get-Command git.exe -ErrorAction SilentlyContinue)) { Stop-Build 'git is not on the PATH.' }
exit 0
