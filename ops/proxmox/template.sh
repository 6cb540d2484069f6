# Building a template, whatever its system: boot a VM that sets itself up from a CD, and wait for it.
# The script that sources this one sets $vmid, $name, $memory and $disk, and defines `install_system`.
# shellcheck shell=bash source-path=SCRIPTDIR disable=SC2034,SC2154
source "$(dirname "$0")/common.sh"
source "$(dirname "$0")/progress.sh"

TEMPLATE_OPTIONS="vmid storage iso-storage bridge cpu cores memory disk"
storage=local-lvm iso_storage=local bridge="" cpu=host cores=2

check_options() {
  local option
  expect vmid "$vmid" "[1-9][0-9]{2,8}" "a number from 100 up"
  for option in cores memory disk; do
    expect $option "${!option}" "[1-9][0-9]*" "a whole number"
  done
  expect cpu "$cpu" "[A-Za-z0-9][A-Za-z0-9_.-]*" "a CPU type of Proxmox, like host or x86-64-v3"
  find_node
  { has "$GROUP" /cluster/firewall/groups group && has "$POOL" /pools poolid; } || die "run prepare.sh first."
  check_storage "$storage" images storage
  check_storage "$iso_storage" iso iso-storage
  find_networks
  [ -z "$bridge" ] || check_bridge "$bridge"
}

# Sets $bridge, and $resolvers unless the guest is to take them from DHCP.
choose_network() {
  bridge=${bridge:-${own_network:-vmbr0}} resolvers=""
  check_bridge "$bridge"
  if [ "$bridge" = "$own_network" ]; then
    systemctl is-active --quiet "dnsmasq@$bridge" ||
      die "the DHCP server of $bridge is not running, so a guest would get no address. Run prepare.sh again."
    return
  fi
  # A DHCP server that is not ours may hand out a resolver that the firewall closes.
  resolvers=$(get "$RULES" enable type action proto dport comment dest |
    sed -En 's/^1\|out\|ACCEPT\|udp\|53\|\|([0-9.]+)$/\1/p' | awk '!seen[$0]++' | paste -sd,)
  [ -n "$resolvers" ] || die "guests on $bridge may ask no resolver. First run: prepare.sh --bridge $bridge"
}

check_storage() {
  local fitting
  fitting=$(get "/nodes/$node/storage" active storage content |
    awk -F'|' -v kind=",$2," '$1 == 1 && index("," $3 ",", kind) { print $2 }')
  grep -qxF -- "$1" <<<"$fitting" ||
    die "$node has no storage $1 for $2. Give --$3 one of: $(paste -sd' ' <<<"$fitting")"
}

# Succeeds if the template is there already. Clears away an earlier build that did not finish.
is_built() {
  has "$vmid" /cluster/resources vmid || return 1
  if has "$vmid|qemu|$node|$POOL" /cluster/resources vmid type node pool; then
    has "1|$name" "$vm/config" template name && return 0
    if has "|$unfinished" "$vm/config" template description; then
      say "Removing the unfinished VM $vmid"
      { qm stop "$vmid" && qm destroy "$vmid"; } || die "could not remove VM $vmid."
      return 1
    fi
  fi
  die "the id $vmid is taken. Choose another with --vmid."
}

# create_vm OPTION...
create_vm() {
  say "Making VM $vmid"
  qm create "$vmid" --name "$name" --description "$unfinished" --pool "$POOL" \
    --cpu "$cpu" --cores "$cores" --memory "$memory" --agent 1 --vga std --tablet 1 \
    --net0 "virtio,bridge=$bridge,firewall=1" "$@"
  isolate
}

isolate() {
  # Without neighbour discovery a guest takes no IPv6 address, and so never waits for one that is closed.
  has "1|1|0" "$vm/firewall/options" enable dhcp ndp ||
    pvesh set "$vm/firewall/options" --enable 1 --dhcp 1 --ndp 0
  has "1|group|$GROUP" "$vm/firewall/rules" enable type action ||
    pvesh create "$vm/firewall/rules" --enable 1 --type group --action "$GROUP"
  drop_tagged_frames
}

# No rule for an address matches a frame with VLAN tags, and the node routes one for VLAN 0 like any other.
# This edits the file, since pvesh cannot set layer2_protocols and would put a new rule above the group.
drop_tagged_frames() {
  local file=/etc/pve/firewall/$vmid.fw text
  text=$(<"$file")
  # For Proxmox's iptables firewall.
  [ "$(firewall_option "$file" layer2_protocols)" = ARP,IPV4 ] ||
    text=$(with_option layer2_protocols ARP,IPv4 <<<"$text")
  # For its nftables firewall, which ignores that option. A policy that drops already gets no wider rule.
  [[ $(firewall_option "$file" policy_out) =~ DROP|REJECT ]] ||
    text=$(with_option policy_out DROP <<<"$text" | with_last_rule "OUT ACCEPT -dest 0.0.0.0/0")
  [ "$text" = "$(<"$file")" ] || printf '%s\n' "$text" >"$file"
}

with_option() { sed -e "/^$1:/Id" -e "/^\[OPTIONS\]/Ia $1: $2"; }

with_last_rule() {
  awk -v rule="$1" '
    /^\[/ { if (inside) print rule; inside = tolower($0) ~ /^\[rules\]/ }
    { print }
    END { if (inside) print rule }'
}

# make_cd LABEL FOLDER: makes the volume $cd.
make_cd() {
  cd_file=$(pvesm path "$cd")
  genisoimage -quiet -joliet -rock -volid "$1" -output "$cd_file" "$2"
}

# make_template CD_DRIVES
make_template() {
  qm shutdown "$vmid" --timeout 600
  qm set "$vmid" --delete "$1,description"
  qm template "$vmid"
}

build() {
  check_options
  vm=/nodes/$node/qemu/$vmid
  unfinished="Guestyard is building template $vmid"
  cd=$iso_storage:iso/guestyard-setup-$vmid.iso
  if is_built; then
    isolate
  else
    choose_network
    work=$(mktemp -d -p "${TMPDIR:-/var/tmp}") cd_file=""
    trap 'stop_listening; rm -rf "$work" ${cd_file:+"$cd_file"}' EXIT
    install_system
  fi
  grant_use
  say "Template $vmid is ready. In the image's settings, set: template = $vmid"
}

# Read from the template, which an earlier run may have built with other options.
grant_use() {
  local disks net zone each
  disks=$(get "$vm/config" scsi0 sata0 efidisk0 tpmstate0 | tr '|' '\n' | sed -n 's/:.*//p' | sort -u)
  for each in $disks; do
    grant command "/storage/$each" "$ROLE" 1
  done
  net=$(get "$vm/config" net0 | sed -E 's/.*bridge=([^,]*).*/\1/')
  zone=$(zone_of "$net")
  grant command "/sdn/zones/${zone:-localnetwork}/$net" "$ROLE" 1
}
