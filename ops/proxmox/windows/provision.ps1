# Run once, elevated, at the first logon of the VM that becomes the Windows template.
param($Password)
$ErrorActionPreference = 'Stop'
$ProgressPreference = 'SilentlyContinue'
$folder = "$env:SystemRoot\Setup\Guestyard"

# check.ps1 passes these lines on to the node.
function Write-Report($Text) {
    # Unlike Add-Content, this does not fail while the file is being read.
    $Text -split '\r?\n' | ForEach-Object { "guestyard: $_" } |
        Out-File "$folder/report" -Append -Encoding ascii -Width 1000
}

function Test-Within($Seconds, $Condition) {
    foreach ($turn in 1..($Seconds / 3)) {
        if (& $Condition) { return $true }
        Start-Sleep 3
    }
    $false
}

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

function Initialize-Network {
    # IPv6 is closed to guests, so an address for it would only make programs wait. Loopback keeps its own.
    Set-Registry 'HKLM:\SYSTEM\CurrentControlSet\Services\Tcpip6\Parameters' @{ DisabledComponents = 0x11 }
    # Proxmox's firewall decides who may use the link's port.
    $null = New-NetFirewallRule -Name Guestyard -DisplayName 'Guestyard link' -Profile Any `
        -Direction Inbound -Action Allow -Protocol TCP -LocalPort 7439
    # Or a dialog covers the desktop whenever a program listens.
    Set-NetFirewallProfile -All -NotifyOnListen False

    Write-Report 'waiting for an address'
    if (-not (Test-Within 90 { Get-NetRoute -DestinationPrefix 0.0.0.0/0 -ErrorAction SilentlyContinue })) {
        throw ('The guest got no address and gateway from DHCP. Check that its bridge has a DHCP server with ' +
            'addresses left. If that is the node, its firewall must accept UDP port 67: see prepare.sh.')
    }
    if (Test-Path "$PSScriptRoot/resolvers.txt") {
        $device = @(Get-NetRoute -DestinationPrefix 0.0.0.0/0)[0].InterfaceIndex
        Set-DnsClientServerAddress -InterfaceIndex $device `
            -ServerAddresses (Get-Content "$PSScriptRoot/resolvers.txt")
    }
    $name = 'www.msftconnecttest.com'
    Write-Report "looking up $name"
    if (-not (Test-Within 30 { Resolve-DnsName $name -Type A -QuickTimeout -ErrorAction SilentlyContinue })) {
        $resolvers = (Get-DnsClientServerAddress -AddressFamily IPv4).ServerAddresses -join ' '
        throw ("The guest has no DNS: it could not look up $name at its resolvers ($resolvers). " +
            "On the guests' own network, check the node's DNS. On your bridge, see --dns in prepare.sh.")
    }
}

# An evaluation copy that is not activated, or has run out, shuts down every hour.
function Confirm-Activation {
    $filter = "ApplicationID='55c92734-d682-4d71-983e-d6ec3f16059f' AND PartialProductKey IS NOT NULL"
    $licence = Get-CimInstance SoftwareLicensingProduct -Filter $filter
    if ($licence.Description -notmatch 'EVAL') {
        if ($licence.LicenseStatus -ne 1) { Write-Report 'warning: this copy of Windows is not activated' }
        return
    }
    if ($licence.LicenseStatus -ne 1) {
        $null = Invoke-CimMethod -InputObject $licence -MethodName Activate -ErrorAction SilentlyContinue
        $licence = Get-CimInstance SoftwareLicensingProduct -Filter $filter
    }
    if ($licence.LicenseStatus -ne 1) {
        throw ('This evaluation copy of Windows could not be activated, so guests would shut down ' +
            'every hour. Check that the guest reaches the internet, and that the ISO is a current one.')
    }
    $days = [math]::Floor($licence.GracePeriodRemaining / 1440)
    Write-Report "warning: this evaluation copy runs out in $days days. Build a new template before then"
}

# Work that every clone would otherwise do again, or that would stop the programs that a job builds.
function Optimize-Clones {
    Add-MpPreference -ExclusionPath 'C:\project', 'C:\ProgramData\Guestyard' -ErrorAction Continue
    # Smart App Control.
    Set-Registry 'HKLM:\SYSTEM\CurrentControlSet\Control\CI\Policy' @{ VerifiedAndReputablePolicyState = 0 }
    foreach ($framework in 'Framework', 'Framework64') {
        # Its exit code is not checked: it is an error if any one assembly cannot be compiled.
        Start-Process "$env:SystemRoot\Microsoft.NET\$framework\v4.0.30319\ngen.exe" `
            -ArgumentList executeQueuedItems -Wait
    }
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
    Write-Report 'installing the drivers and the guest agent'
    # First, so that the node hears of a failure below.
    Install-Virtio
    Disable-Interruptions
    Initialize-Network
    Confirm-Activation
    Write-Report 'installing Python and git'
    Invoke-Installer "$PSScriptRoot\python-setup.exe" `
        '/quiet InstallAllUsers=1 PrependPath=1 Include_pip=1 Include_tcltk=1 Include_test=0'
    Invoke-Installer "$PSScriptRoot\git-setup.exe" '/VERYSILENT /NORESTART /SUPPRESSMSGBOXES'
    Set-Registry 'HKLM:\SYSTEM\CurrentControlSet\Control\FileSystem' @{ LongPathsEnabled = 1 }
    Enable-AutoLogon
    Write-Report 'compiling .NET, which can take a quarter of an hour'
    Optimize-Clones
} catch {
    Write-Report "$($_.Exception.Message)`nfailed"
    throw
}
Write-Report 'restarting, and giving the desktop four minutes to settle'
Set-Content "$folder\provisioned" ''
Restart-Computer -Force
