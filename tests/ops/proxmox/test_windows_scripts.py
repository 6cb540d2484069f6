"""provision.ps1 and check.ps1 on PowerShell 7, with functions in place of the commands of Windows."""

import json
import shutil

import pytest

from tests.ops.proxmox.node import OPS
from tests.vmpool.windows.rig import run_pwsh

pytestmark = pytest.mark.slow

RECORDED = (
    "New-ItemProperty Remove-ItemProperty New-NetFirewallRule Set-NetFirewallProfile Add-MpPreference "
    "Set-DnsClientServerAddress Invoke-CimMethod Set-LocalUser powercfg.exe Restart-Computer"
)
WINDOWS = f"""
function Record {{
    Add-Content "$env:SystemRoot/calls" (ConvertTo-Json "$($args | ForEach-Object {{ $_ }})")
}}
foreach ($each in '{RECORDED}'.Split()) {{ Set-Item function:$each "Record $each @args" }}
function Start-Process {{ Record @args; @{{ ExitCode = 0 }} }}
function Start-Sleep {{}}
function New-Item($Path) {{
    if ($Path -notlike 'HK*') {{ [IO.Directory]::CreateDirectory($Path.Replace('\\', '/')) }}
}}
function Get-PSDrive {{ @{{ Root = "$env:SystemRoot/cd/" }} }}
function Get-NetRoute {{ [pscustomobject]@{{ InterfaceIndex = 7 }} }}
function Resolve-DnsName {{ 'an address' }}
function Get-DnsClientServerAddress {{ @{{ ServerAddresses = '192.168.1.1' }} }}
function Get-CimInstance {{
    @{{ Description = 'TIMEBASED_EVAL'; LicenseStatus = 1; GracePeriodRemaining = 129600 }}
}}
function Get-Process {{ @{{ StartTime = (Get-Date).AddMinutes(-5) }} }}
function python.exe {{ $global:LASTEXITCODE = 0 }}
function pythonw.exe {{}}
function git.exe {{}}
"""


class Guest:
    def __init__(self, folder):
        self.folder, self.cd = folder, shutil.copytree(OPS / "proxmox/windows", folder / "cd")
        (self.cd / "virtio-win-gt-x64.msi").touch()

    def run(self, script, differences):
        command = f"{WINDOWS}\n{differences}\n& '{script}' secret; exit $LASTEXITCODE"
        return run_pwsh("-NoProfile", "-Command", command, SystemRoot=str(self.folder))

    def provision(self, differences=""):
        self.run(self.cd / "provision.ps1", differences)
        return "\n".join(map(json.loads, (self.folder / "calls").read_text().splitlines()))

    def check(self, differences=""):
        done = self.run(self.folder / "Setup/Guestyard/check.ps1", differences)
        return done.returncode, done.stdout


@pytest.fixture
def guest(tmp_path):
    return Guest(tmp_path)


def test_the_template_gets_what_jobs_need_and_is_ready_once_its_desktop_has_settled(guest):
    (guest.cd / "resolvers.txt").write_text("192.168.1.53\n192.168.1.54\n")
    calls = guest.provision()
    for wanted in (
        "-Direction Inbound -Action Allow -Protocol TCP -LocalPort 7439",
        "-InterfaceIndex 7 -ServerAddresses 192.168.1.53 192.168.1.54",
        "Tcpip6\\Parameters -Name DisabledComponents -Value 17",
        "git-setup.exe",
        "Include_pip=1",
        "ngen.exe -ArgumentList executeQueuedItems",
        "-Name VerifiedAndReputablePolicyState -Value 0",
        "-ExclusionPath C:\\project",
    ):
        assert wanted in calls
    assert calls.endswith("Restart-Computer -Force")
    code, report = guest.check()
    assert (code, "runs out in 90 days" in report) == (0, True)

    assert guest.check("function Get-Process {}") == (1, report)
    assert guest.check("function Get-Process { @{ StartTime = Get-Date } }") == (1, report)
    for broken, reason in [
        (
            "function python.exe { $global:LASTEXITCODE = 1 }",
            "Python cannot import one of pip, ssl and tkinter.",
        ),
        ("Remove-Item function:git.exe", "git is not on the PATH."),
    ]:
        assert guest.check(broken) == (1, f"{report}guestyard: {reason}\nguestyard: failed\n")


@pytest.mark.parametrize(
    ("difference", "cause"),
    [
        ("function Get-NetRoute {}", "The guest got no address"),
        ("function Resolve-DnsName {}", "at its resolvers (192.168.1.1)"),
        ("function Get-CimInstance { @{ Description = 'TIMEBASED_EVAL' } }", "would shut down every hour"),
        ("function Start-Process { Record; @{ ExitCode = 1603 } }", "ended with 1603"),
    ],
)
def test_a_failure_is_reported_with_its_cause(guest, difference, cause):
    assert "Restart-Computer" not in guest.provision(difference)
    code, report = guest.check()
    *_, reason, end = report.splitlines()
    assert (code, cause in reason, end) == (1, True, "guestyard: failed")
