#!/bin/bash
# Builds the Windows 11 template on this node. Run prepare.sh first.
#
#   --iso VOLUME         the Windows installer, in US English, like local:iso/windows11.iso
#   --virtio-iso VOLUME  the virtio-win drivers, like local:iso/virtio-win.iso
#   --python FILE        python.org's 64-bit Windows installer
#   --git FILE           the 64-bit installer of Git for Windows (default: download the latest)
#   --edition 1          the number of the edition in the ISO's install.wim
#   --key KEY            a product key, which an evaluation ISO does not need
#   --vmid 9001  --storage local-lvm  --iso-storage local  --bridge NAME (default: the one from prepare.sh)
#   --cpu host  --cores 2  --memory 8192 (MiB)  --disk 64 (GiB)
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/template.sh"

check_iso() {
  local file
  { file=$(pvesm path "$2" 2>/dev/null) && [ -f "$file" ]; } ||
    die "--$1 must name an uploaded ISO, like local:iso/name.iso, not '$2'."
}

download_git() {
  local address fetch=(curl --fail --location --progress-bar --retry 3 --connect-timeout 30)
  local installer='https://github\.com/git-for-windows/[^"]*/Git-[0-9.]+-64-bit\.exe'
  say "Downloading Git for Windows"
  {
    "${fetch[@]}" --output "$work/git.json" https://api.github.com/repos/git-for-windows/git/releases/latest &&
      address=$(grep -Eom1 "$installer" "$work/git.json") &&
      "${fetch[@]}" --output "$work/cd/git-setup.exe" "$address"
  } || die "could not download Git for Windows. Name its installer with --git."
}

install_system() {
  local files key_line="s/@KEY@/$key/" turn
  files=$(dirname "$0")/windows
  check_iso iso "$iso"
  check_iso virtio-iso "$virtio_iso"
  [ -f "$python" ] || die "--python must name the file of Python's Windows installer, not '$python'."
  [ -z "$git" ] || [ -f "$git" ] || die "--git must name the file of Git's Windows installer, not '$git'."
  [ -n "$key" ] || key_line=/@KEY@/d
  mkdir "$work/cd"
  sed -e "s/@EDITION@/$edition/" -e "$key_line" -e "s/@PASSWORD@/Pw-$(</proc/sys/kernel/random/uuid)/" \
    "$files/autounattend.xml" >"$work/cd/autounattend.xml"
  cp "$files"/*.ps1 "$work/cd"
  cp "$python" "$work/cd/python-setup.exe"
  if [ -n "$git" ]; then cp "$git" "$work/cd/git-setup.exe"; else download_git; fi
  [ -z "$resolvers" ] || tr , '\n' <<<"$resolvers" >"$work/cd/resolvers.txt"
  make_cd GUESTYARD "$work/cd"
  # SATA, because Windows Setup then needs no driver to find its disk.
  # Proxmox would run the clock of a Windows VM in the node's time zone, but the guest's is UTC.
  create_vm --ostype win11 --localtime 0 --machine q35 --bios ovmf --boot 'order=sata0;sata1' \
    --efidisk0 "$storage:1,efitype=4m,pre-enrolled-keys=1" --tpmstate0 "$storage:1,version=v2.0" \
    --sata0 "$storage:$disk,discard=on,ssd=1" \
    --sata1 "$iso,media=cdrom" --sata2 "$virtio_iso,media=cdrom" --sata3 "$cd,media=cdrom"
  qm start "$vmid"
  # For "Press any key to boot from CD". Enter could go on to press Setup's Cancel button.
  for ((turn = 0; turn < 20; turn++)); do
    qm sendkey "$vmid" x
    sleep 0.5
  done
  wait_for_guest 120 "If its console shows the UEFI menu, it missed the key press to boot from CD." \
    powershell.exe -NoProfile -NonInteractive -ExecutionPolicy Bypass \
    -File 'C:\Windows\Setup\Guestyard\check.ps1'
  make_template sata1,sata2,sata3
}

vmid=9001 name=windows-desktop memory=8192 disk=64 iso="" virtio_iso="" python="" git="" edition=1 key=""
read_options "$TEMPLATE_OPTIONS iso virtio-iso python git edition key" "" "$@"
expect edition "$edition" "[1-9][0-9]?" "a number"
[[ $key =~ ^([A-Z0-9]{5}(-[A-Z0-9]{5}){4})?$ ]] || die "--key must be five groups of five capitals and digits."
build
