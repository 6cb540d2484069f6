# Run once, elevated, at the first logon of the VM that becomes the Windows template.
param($Password)
$ErrorActionPreference = 'Stop'
$ProgressPreference = 'SilentlyContinue'
$folder = "$env:SystemRoot\Setup\Guestyard"

function Invoke-Installer($Program, $Arguments) {
    $code = (Start-Process $Program -ArgumentList $Arguments -Wait -PassThru).ExitCode
    # 3010 asks for the restart that comes below.
    if ($code -notin 0, 3010) { throw "$Program $Arguments ended with $code." }
}

function Set-Registry($Key, $Values) {
    if (-not (Test-Path $Key)) { $null = New-Item $Key -Force }
    foreach ($name in $Values.Keys) {
        $type = if ($Values[$name] -is [int]) { 'DWord' } else { 'String' }
        $null = New-ItemProperty $Key -Name $name -Value $Values[$name] -PropertyType $type -Force
    }
}

function Install-Virtio {
    $cd = (Get-PSDrive -PSProvider FileSystem).Root | Where-Object { Test-Path "${_}virtio-win-gt-x64.msi" }
    if (-not $cd) { throw 'No drive holds the virtio-win CD.' }
    Invoke-Installer msiexec.exe "/i ${cd}virtio-win-gt-x64.msi /qn /norestart"
    Invoke-Installer msiexec.exe "/i ${cd}guest-agent\qemu-ga-x86_64.msi /qn /norestart"
}

# The answer file's automatic logon runs out after a count.
function Enable-AutoLogon {
    Set-LocalUser $env:USERNAME -PasswordNeverExpires $true
    $winlogon = 'HKLM:\SOFTWARE\Microsoft\Windows NT\CurrentVersion\Winlogon'
    Set-Registry $winlogon @{ AutoAdminLogon = '1'; DefaultUserName = $env:USERNAME }
    Set-Registry $winlogon @{ DefaultPassword = $Password }
    Remove-ItemProperty $winlogon AutoLogonCount -ErrorAction SilentlyContinue
}

# Nothing may cover the desktop, darken it, or restart the machine under a job.
function Disable-Interruptions {
    $policies = 'HKLM:\SOFTWARE\Policies\Microsoft'
    Set-Registry "$policies\Windows\WindowsUpdate\AU" @{ NoAutoUpdate = 1 }
    Set-Registry "$policies\Windows\Personalization" @{ NoLockScreen = 1 }
    Set-Registry "$policies\Windows\OOBE" @{ DisablePrivacyExperience = 1 }
    Set-Registry "$policies\Edge" @{ HideFirstRunExperience = 1 }
    $user = 'HKCU:\SOFTWARE\Microsoft\Windows\CurrentVersion'
    Set-Registry "$user\UserProfileEngagement" @{ ScoobeSystemSettingEnabled = 0 }
    $machine = 'HKLM:\SOFTWARE\Microsoft\Windows\CurrentVersion'
    Set-Registry "$machine\Policies\System" @{ ConsentPromptBehaviorAdmin = 0 }
    Set-Registry 'HKLM:\SYSTEM\CurrentControlSet\Control\Network\NewNetworkWindowOff' @{}
    powercfg.exe /hibernate off
    powercfg.exe /change monitor-timeout-ac 0
    powercfg.exe /change standby-timeout-ac 0
}

$null = New-Item $folder -ItemType Directory -Force
Copy-Item "$PSScriptRoot\check.ps1" $folder -Force
try {
    # First, so that the node hears of a failure below.
    Install-Virtio
    Invoke-Installer "$PSScriptRoot\python-setup.exe" `
        '/quiet InstallAllUsers=1 PrependPath=1 Include_tcltk=1 Include_test=0'
    if (Test-Path "$PSScriptRoot\git-setup.exe") {
        Invoke-Installer "$PSScriptRoot\git-setup.exe" '/VERYSILENT /NORESTART /SUPPRESSMSGBOXES'
    }
    Set-Registry 'HKLM:\SYSTEM\CurrentControlSet\Control\FileSystem' @{ LongPathsEnabled = 1 }
    Enable-AutoLogon
    Disable-Interruptions
} catch {
    Set-Content "$folder\failed" $_.Exception.Message
    throw
}
Set-Content "$folder\provisioned" ''
Restart-Computer -Force
