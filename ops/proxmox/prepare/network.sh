# The guests' own network: an SDN simple zone with one VNet, both named $bridge.
# Such a zone is local to a node, so each node has its own, with a subnet of its own for workers to route to.
# shellcheck shell=bash disable=SC2013,SC2153,SC2154

FORWARDING_FILE=/etc/sysctl.d/90-guestyard.conf
# Without it, the firewall keeps NAT from working for VMs with firewall=1. An SDN subnet with NAT adds it.
NAT_RULE='iptables -t raw -I PREROUTING -i fwbr+ -j CT --zone 1'

# is_defined NAME LINES: whether that zone, VNet or subnet is among the lines, and not about to be deleted.
is_defined() { grep "^$1|" <<<"$2" | grep -qv '|deleted$'; }

# Sets $subnets: a line CIDR|VNET|STATE for each subnet of the SDN.
find_subnets() {
  local vnet
  subnets=""
  for vnet in $(awk -F'|' '$3 != "deleted" { print $1 }' <<<"$vnets"); do
    subnets+=$(get "/cluster/sdn/vnets/$vnet/subnets --pending 1" cidr vnet state)$'\n'
  done
}

subnets_of() { awk -F'|' -v vnet="$1" '$2 == vnet && $3 != "deleted" { print $1 }' <<<"$subnets"; }

# Sets $bridge, $subnet and $gateway.
choose_own_network() {
  local number=1 present
  bridge=${own_network:-gyard}
  while [ -z "$own_network" ] && grep -q "^$bridge|" <<<"$zones"$'\n'"$vnets"; do
    bridge=gyard$((++number))
  done
  present=$(subnets_of "$bridge")
  [ -z "$present" ] || [ "${subnet:-$present}" = "$present" ] ||
    die "the network $bridge has the subnet $present already. To change it, run this with --undo first."
  number=${bridge#gyard}
  [ -n "$present$subnet" ] || [ "${number:-1}" -le 16 ] || die "name this node's guest subnet with --subnet."
  subnet=${present:-${subnet:-10.77.$(((${number:-1} - 1) * 16)).0/20}}
  gateway=$(from_start "$subnet" 1)
  refuse_clashes
}

# The node would send what is meant for those addresses to the guests instead.
refuse_clashes() {
  local used network what resolvers
  resolvers=$(node_resolvers)
  used=$(
    ip -4 route show table all | awk -v own=" dev $bridge " '
      !index($0, own) { network = $1 ~ /^[0-9]/ ? $1 : $2; print network, "a route of this node" }'
    awk -F'|' -v own="$bridge" '$2 != own { print $1, "a subnet of the VNet " $2 }' <<<"$subnets"
    awk -F'|' '{ print $2, "the node " $1 }' <<<"$cluster"
    for network in ${workers//,/ }; do [ "$network" = "$gateway" ] || echo "$network in --workers"; done
    for network in $resolvers; do echo "$network a resolver of this node"; done
    echo "${SSH_CONNECTION%% *} where you are logged in from"
  )
  while read -r network what; do
    # A VPN's routes for half of the internet each are default routes.
    [[ $network =~ ^$NETWORK$ && $network != */[1-7] ]] || continue
    ! overlap "$subnet" "$network" ||
      die "the guests' subnet $subnet overlaps $network, which is $what. Choose another with --subnet."
  done <<<"$used"
}

node_resolvers() {
  get "/nodes/$node/dns" dns1 dns2 dns3 | tr '|' '\n' | sed -En "/^127\\./d; /^$ADDRESS\$/p"
}

# Applying the SDN applies everybody's pending changes, to the SDN and to each node's interfaces.
refuse_pending_changes() {
  local others name newer=()
  survey_nodes
  for name in $(node_names); do
    ! holds "$name" unapplied-interfaces ||
      die "$name has network changes that are not applied, and this would apply them." \
        "Apply or revert them first, under that node's System > Network."
  done
  find_networks
  find_subnets
  [ ! -e /etc/pve/sdn/.running-config ] || newer=(-newer /etc/pve/sdn/.running-config)
  others=$(
    printf '%s\n' "$zones" "$vnets" "$subnets" |
      awk -F'|' -v own="$bridge" 'NF && $NF != "" && $1 != own && $2 != own { print $1 }'
    # Controllers, fabrics, and whatever kinds a later version adds.
    [ ! -d /etc/pve/sdn ] || find /etc/pve/sdn -name '*.cfg' -size +0 "${newer[@]}" \
      ! -name zones.cfg ! -name vnets.cfg ! -name subnets.cfg ! -name ipams.cfg ! -name dns.cfg
  )
  [ -z "$others" ] ||
    die "the SDN has changes that are not applied (${others//$'\n'/, }), and this would apply them." \
      "Apply or revert them first, under Datacenter > SDN."
}

is_network_up() {
  [[ $(ip -4 -oneline address show dev "$bridge" 2>/dev/null) == *" $gateway/"* ]] &&
    systemctl is-active --quiet "dnsmasq@$bridge"
}

# Proxmox reports success even if a node failed to apply the change.
wait_for_network() {
  local turn
  for ((turn = 0; turn < 15; turn++)); do
    ! is_network_up || return 0
    sleep 2
  done
  die "the network $bridge did not come up. See: ip address show $bridge; systemctl status dnsmasq@$bridge"
}

plan_dnsmasq() {
  local name
  explain "Install dnsmasq, without its default service. Proxmox needs it on every node to reload the network."
  for name in $(node_names); do
    holds "$name" dnsmasq && continue
    plan on_node "$name" "systemctl mask dnsmasq.service"
    # Without a subscription, the update fails for Proxmox's enterprise repository but gets Debian's.
    plan on_node "$name" "apt-get update; apt-get install --yes --no-install-recommends dnsmasq"
  done
}

# The SDN turns forwarding on for the VNet alone. A bridge has it on already, but a plain device does not.
plan_forwarding() {
  local uplink setting
  # The SDN finds the device for NAT in the same way. This sends no packet.
  uplink=$(ip -4 route get 8.8.8.8 | sed -En 's/.* dev ([^ ]+).*/\1/p') || true
  [ -n "$uplink" ] || die "this node has no IPv4 route to the internet, so guests would have none."
  setting=net/ipv4/conf/$uplink/forwarding
  [ "$(sysctl -n "$setting")" = 0 ] || return 0
  explain "Forward packets that arrive on $uplink, so that replies reach the guests."
  plan write_file $FORWARDING_FILE "$setting = 1"
  plan sysctl --load $FORWARDING_FILE
}

plan_apply() {
  explain "Apply the SDN. Every node reloads /etc/network/interfaces, with any edits made there by hand," \
    "and restarts its SDN DHCP servers."
  plan refuse_pending_changes
  plan pvesh set /cluster/sdn
}

plan_own_network() {
  local isolation=()
  plan_forwarding
  if among "$subnet|$bridge|" "$subnets" && is_network_up; then return; fi
  is_installed libpve-network-perl ||
    die "Proxmox's SDN is missing. On every node, run: apt-get install libpve-network-perl"
  refuse_pending_changes
  holds "$node" reads-sdn ||
    die "this node does not read the SDN's interfaces." \
      "Add this line to the end of /etc/network/interfaces: source /etc/network/interfaces.d/*"
  ! holds "$node" port-53-taken ||
    die "a DNS server listens on all of this node's addresses, so the guests' could not start. See: ss -lunp"
  ! holds "$node" drops-forwarded ||
    say "warning: iptables drops forwarded packets here, as Docker sets it to. Guests will have no internet" \
      "until you accept those from and to $bridge."
  plan_dnsmasq
  explain "Give guests a network of their own on $node: $bridge, $subnet, with NAT, DHCP and DNS."
  is_defined "$bridge" "$zones" ||
    plan pvesh create /cluster/sdn/zones --zone "$bridge" --type simple --nodes "$node" \
      --ipam pve --dhcp dnsmasq
  ((major == 8 && minor < 3)) || isolation=(--isolate-ports 1)
  is_defined "$bridge" "$vnets" ||
    plan pvesh create /cluster/sdn/vnets --vnet "$bridge" --zone "$bridge" "${isolation[@]}"
  [ -n "$(subnets_of "$bridge")" ] ||
    plan pvesh create "/cluster/sdn/vnets/$bridge/subnets" --subnet "$subnet" --type subnet \
      --gateway "$gateway" --snat 1 \
      --dhcp-range "start-address=$(from_start "$subnet" 2),end-address=$(from_end "$subnet" 1)"
  plan_apply
  plan wait_for_network
}

plan_own_network_removal() {
  local users each
  if [ -e $FORWARDING_FILE ]; then
    explain "Stop forwarding packets, from the next boot on."
    plan rm $FORWARDING_FILE
  fi
  [ -n "$own_network" ] || return 0
  bridge=$own_network
  users=$(vms_configured_with "^net[0-9]+:.*bridge=$bridge(,|\$)")
  [ -z "$users" ] || die "these VMs use the network $bridge: $users. Remove them first, as with: qm destroy ID"
  refuse_pending_changes
  if is_firewall_on && [ "$firewall" != no ] && [[ $(iptables -t nat -S POSTROUTING) == *MASQUERADE* ]]; then
    say "warning: with the firewall on, your own NAT needs this rule, and $bridge's copy of it goes: $NAT_RULE"
  fi
  explain "Remove the network $bridge. dnsmasq stays installed."
  for each in $(subnets_of "$bridge"); do
    plan pvesh delete "/cluster/sdn/vnets/$bridge/subnets/$bridge-${each/\//-}"
  done
  ! is_defined "$bridge" "$vnets" || plan pvesh delete "/cluster/sdn/vnets/$bridge"
  ! is_defined "$bridge" "$zones" || plan pvesh delete "/cluster/sdn/zones/$bridge"
  plan_apply
}

# For a bridge or VNet of the operator's. Sets $subnet and $gateway, if the node has an address there.
look_at_shared_network() {
  local address
  check_bridge "$bridge"
  address=$(ip -4 -oneline address show dev "$bridge" | awk 'NR == 1 { print $4 }')
  gateway=${address%/*}
  [ -z "$address" ] || subnet=$(from_start "$address" 0)/${address#*/}
  say "warning: each job takes a new address from the DHCP server on $bridge. Unless that is Proxmox's own," \
    "keep its leases under an hour, or its addresses will run out. Guests can also send ARP there."
}

# node_serves PORT: whether the node listens on that UDP port, on the guests' bridge.
node_serves() {
  local sockets
  sockets=$(ss -Hlun)
  [ -n "$gateway" ] && grep -Eq " (0\\.0\\.0\\.0|\\*|$gateway)(%$bridge)?:$1 " <<<"$sockets"
}

# Prints guest_subnets, and tells of the routes.
describe_link() {
  local name owner each all=""
  if ! has "1|in|$LINK_PORT" "$RULES" enable type dport; then
    say "No worker may connect to a guest, so commands and files will be slow. Name the workers with --workers."
    return
  fi
  if [ -z "$subnet" ]; then
    say "Set guest_subnets to the subnet of $bridge. This node has no address there to tell it from."
    return
  fi
  find_networks
  find_subnets
  while IFS='|' read -r name owner; do
    for each in $(subnets_of "$name"); do
      all+=", \"$each\""
      say "Workers need a route to the guests on $owner: ip route add $each via $(address_of_node "$owner")"
    done
  done < <(own_networks)
  [[ $all == *"\"$subnet\""* ]] || all+=", \"$subnet\""
  echo "guest_subnets = [${all#, }]"
}
