#!/bin/bash
# Builds the Ubuntu desktop template on this node. Run prepare.sh first.
#
#   --vmid 9000  --storage local-lvm  --iso-storage local  --bridge NAME (default: the one from prepare.sh)
#   --cpu host  --cores 2  --memory 4096 (MiB)  --disk 32 (GiB)  --release 24.04
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/template.sh"

download() {
  local site=https://cloud-images.ubuntu.com/releases/$release/release file
  say "Downloading $image"
  for file in SHA256SUMS "$image"; do
    curl --fail --location --progress-bar --retry 3 --connect-timeout 30 --speed-time 60 --speed-limit 1000 \
      --output "$work/$file" "$site/$file" ||
      die "could not download $site/$file."
  done
  (cd "$work" && sha256sum --check --ignore-missing --status SHA256SUMS) ||
    die "$image does not match its checksum. Run this again."
  # Proxmox goes by the ending, and would take .img for a raw disk.
  mv "$work/$image" "$work/ubuntu.qcow2"
}

# Netplan's format. It names no MAC address, so that clones can use it too.
network_settings() {
  echo "version: 2
ethernets:
  any:
    match: {name: 'e*'}
    dhcp4: true
    dhcp-identifier: mac
    accept-ra: false
    link-local: []"
  [ -z "$resolvers" ] || echo "    dhcp4-overrides: {use-dns: false}
    nameservers: {addresses: [$resolvers]}"
}

install_system() {
  image=ubuntu-$release-server-cloudimg-amd64.img
  download
  mkdir "$work/cd"
  cp "$(dirname "$0")/ubuntu/provision.sh" "$work/cd/user-data"
  printf 'instance-id: guestyard\nlocal-hostname: guest\n' >"$work/cd/meta-data"
  network_settings >"$work/cd/network-config"
  make_cd cidata "$work/cd"
  # The cloud image writes its boot messages to a serial port.
  create_vm --ostype l26 --serial0 socket --scsihw virtio-scsi-single --boot order=scsi0 \
    --scsi0 "$storage:0,import-from=$work/ubuntu.qcow2,discard=on" --scsi1 "$cd,media=cdrom"
  qm disk resize "$vmid" scsi0 "${disk}G"
  qm start "$vmid"
  listen_to_serial_port
  wait_for_guest 45 "Did it boot?" /bin/sh -c /usr/local/sbin/guestyard-seal
  make_template scsi1
}

vmid=9000 name=ubuntu-desktop memory=4096 disk=32 release=24.04
read_options "$TEMPLATE_OPTIONS release" "" "$@"
expect release "$release" "[0-9]{2}\\.[0-9]{2}" "a number like 24.04"
build
