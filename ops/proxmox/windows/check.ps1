# The node runs this through the guest agent until it succeeds. Exit code 3 tells it to give up.
if (Test-Path "$PSScriptRoot/failed") {
    Get-Content "$PSScriptRoot/failed"
    exit 3
}
if (-not (Test-Path "$PSScriptRoot/provisioned")) { exit 1 }
if (-not (Get-Process explorer -ErrorAction SilentlyContinue)) { exit 1 }
# The guest agent has Python on its PATH only after the restart.
if (-not (Get-Command pythonw.exe -ErrorAction SilentlyContinue)) { exit 1 }
python.exe -c 'import tkinter'
if ($LASTEXITCODE -eq 0) { exit 0 }
'Python cannot import tkinter.'
exit 3
