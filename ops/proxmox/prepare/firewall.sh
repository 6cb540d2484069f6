# The guests' security group, the node's rules for their network, and the datacenter firewall's switch.
# shellcheck shell=bash disable=SC2013,SC2034,SC2153,SC2154

LINK_PORT=7439
# Private, shared, link-local, multicast and reserved addresses, and both halves of IPv6.
CLOSED=("${PRIVATE[@]}" 100.64.0.0/10 169.254.0.0/16 224.0.0.0/3 ::/1 8000::/1)
DATACENTER=/etc/pve/firewall/cluster.fw
# Exists if this script turned the firewall on. It names the options to delete when turning it off again.
SWITCH_NOTE=/etc/pve/guestyard-firewall

# delete_rules PATH COMMENT: looks the positions up when it runs, since any new rule shifts them.
delete_rules() {
  local rules position comment
  rules=$(get "$1" pos comment | sort -rn)
  while IFS='|' read -r position comment; do
    # shellcheck disable=SC2053
    [[ -z $position || $comment != $2 ]] || pvesh delete "$1/$position" </dev/null
  done <<<"$rules"
}

# A node may have public addresses, which the private ranges leave open.
public_node_addresses() {
  local name address online all=""
  while IFS='|' read -r name address online; do
    all+=$address$'\n'
    [ "$online" != 1 ] || all+=$(get "/nodes/$name/network" address)$'\n'
  done <<<"$cluster"
  for address in $(sed -En "/^$ADDRESS\$/p" <<<"$all" | sort -u); do
    is_private "$address" || echo "$address"
  done
}

plan_group() {
  local rules="" addresses target above each name
  explain "Make the guests' firewall rules: the internet and DNS, but no private address and no node."
  if has "$GROUP" /cluster/firewall/groups group; then
    rules=$(get "$RULES" enable type action dest proto dport source comment)
  else
    plan pvesh create /cluster/firewall/groups --group "$GROUP" --comment "The internet, but no LAN and no node"
  fi
  above=$(sed '/^1|out|DROP|/,$d' <<<"$rules")
  addresses=$(public_node_addresses)
  for target in "${CLOSED[@]}" $addresses ${block//,/ }; do
    grep -qF "1|out|DROP|$target||||" <<<"$rules" && continue
    plan pvesh create "$RULES" --enable 1 --type out --action DROP --dest "$target"
    above=""
  done
  # Last, because a new rule goes to the top. template.sh takes those with no comment for a shared bridge's.
  for target in ${dns//,/ }; do
    plan_resolver "$target" ""
  done
  [[ ! $bridge =~ ^$OWN_NETWORK$ ]] || plan_resolver "$gateway" "DNS on $bridge"
  for name in $(own_networks | cut -d'|' -f1); do
    for each in $(subnets_of "$name"); do
      [ "$name" = "$bridge" ] || plan_resolver "$(from_start "$each" 1)" "DNS on $name"
    done
  done
  plan_link "$rules"
}

# plan_resolver ADDRESS COMMENT: unless it is open in $above, the rules that come before any DROP.
plan_resolver() {
  local protocol
  for protocol in tcp udp; do
    among "1|out|ACCEPT|$1|$protocol|53||$2" "$above" ||
      plan pvesh create "$RULES" --enable 1 --type out --action ACCEPT --dest "$1" --proto $protocol \
        --dport 53 ${2:+--comment "$2"}
  done
}

# One rule, so that a later --workers takes the place of an earlier one.
plan_link() {
  local comment="The link"
  if [ -z "$workers" ] || among "1|in|ACCEPT||tcp|$LINK_PORT|$workers|$comment" "$1"; then return; fi
  explain "Let $workers, and nobody else, connect to guests on port $LINK_PORT."
  [[ $1 != *"|$comment"* ]] || plan delete_rules "$RULES" "$comment"
  plan pvesh create "$RULES" --enable 1 --type in --action ACCEPT --source "$workers" --proto tcp \
    --dport $LINK_PORT --comment "$comment"
}

# With the firewall on, a node that drops what it has no rule for would serve guests no DHCP and no DNS.
plan_node_rules() {
  local path=/nodes/$node/firewall/rules rules service
  explain "On $bridge, let guests ask this node for DHCP and DNS."
  rules=$(get "$path" enable type action iface proto dport)
  # The operator's own VMs may be on any other bridge.
  if [[ $bridge =~ ^$OWN_NETWORK$ ]]; then
    explain "On $bridge, let guests ask this node for DHCP and DNS, and for nothing else."
    if ! among "1|in|DROP|$bridge||" "$rules"; then
      plan pvesh create "$path" --enable 1 --type in --action DROP --iface "$bridge" --comment Guestyard
      rules=""
    fi
  elif ! node_serves 67 && ! node_serves 53; then
    return
  fi
  for service in udp/67 udp/53 tcp/53; do
    among "1|in|ACCEPT|$bridge|${service/\//|}" "$rules" ||
      plan pvesh create "$path" --enable 1 --type in --action ACCEPT --iface "$bridge" \
        --proto "${service%/*}" --dport "${service#*/}" --comment Guestyard
  done
}

is_firewall_on() { [ "$(firewall_option $DATACENTER enable)" = 1 ]; }

# Prints a line for each firewall setting of the operator's that drops traffic while the datacenter's is on.
operators_filters() {
  local name path file id ours flagged
  for name in policy_in policy_out policy_forward; do
    [[ $(firewall_option $DATACENTER $name) =~ ^(ACCEPT)?$ ]] || echo "the datacenter's $name"
  done
  for path in /cluster $(awk -F'|' '$3 == 1 { print "/nodes/" $1 }' <<<"$cluster"); do
    get "$path/firewall/rules" enable action comment pos |
      awk -F'|' -v path="$path" '$1 == 1 && $2 != "ACCEPT" && $3 != "Guestyard" {
        print "rule " $NF " of " path "/firewall/rules" }'
  done
  ours=$(pool_members)
  flagged=$(vms_configured_with '^net[0-9]+:.*firewall=1')
  for id in $flagged; do
    if ! among "$id" "$ours" && [ "$(firewall_option "/etc/pve/firewall/$id.fw" enable)" = 1 ]; then
      echo "the firewall of VM $id"
    fi
  done
  for file in /etc/pve/sdn/firewall/*.fw; do
    [ "$(firewall_option "$file" enable)" != 1 ] || echo "the VNet firewall in $file"
  done
}

# With the firewall on, bridged packets go through iptables too.
iptables_hazards() {
  local name
  for name in $(node_names); do
    ! holds "$name" drops-forwarded || echo "the DROP policy of the FORWARD chain on $name, which Docker sets"
    # The guests' own network brings the rule with it.
    [[ $name != "$node" || ! $bridge =~ ^$OWN_NETWORK$ ]] || continue
    if holds "$name" nat && ! holds "$name" conntrack-zone; then
      echo "the NAT on $name, which needs: $NAT_RULE"
    fi
  done
}

plan_switch() {
  local hazards added=enable
  ! is_firewall_on || return 0
  if [ "$firewall" = no ]; then
    say "The datacenter firewall stays off. Guestyard refuses its templates until it is on."
    return
  fi
  survey_nodes
  hazards=$(
    operators_filters
    iptables_hazards
  )
  [ -z "$hazards" ] ||
    die "guests need the datacenter firewall. Turning it on could cut off you or your VMs, through:
  ${hazards//$'\n'/$'\n  '}
Nothing was changed. Run this with --firewall no for the rest. Then check those, and turn it on yourself:
  pvesh set /cluster/firewall/options --enable 1 --policy_in ACCEPT"
  [ -n "$(firewall_option $DATACENTER policy_in)" ] || added+=,policy_in
  explain "Turn the datacenter firewall on, with the input policy ACCEPT: the nodes and your other VMs" \
    "stay as reachable as now. It does drop packets of a connection that it sees in one direction only."
  plan write_file $SWITCH_NOTE $added
  plan pvesh set /cluster/firewall/options --enable 1 --policy_in ACCEPT
}

plan_switch_removal() {
  local filters
  [ -e $SWITCH_NOTE ] || return 0
  filters=$(operators_filters)
  explain "Turn the datacenter firewall off again."
  if [ -n "$filters" ]; then
    explain "Leave the datacenter firewall on, for: ${filters//$'\n'/, }."
  elif is_firewall_on; then
    firewall=no
    plan pvesh set /cluster/firewall/options --delete "$(<$SWITCH_NOTE)"
  fi
  plan rm $SWITCH_NOTE
}

plan_node_rules_removal() {
  explain "Remove this node's rules for the guests' network."
  ! has Guestyard "/nodes/$node/firewall/rules" comment ||
    plan delete_rules "/nodes/$node/firewall/rules" Guestyard
  if [ -n "$own_network" ] && has "$GROUP" /cluster/firewall/groups group; then
    plan delete_rules "$RULES" "DNS on $own_network"
  fi
}

plan_group_removal() {
  local users
  has "$GROUP" /cluster/firewall/groups group || return 0
  users=$(vms_matching "^\\|?GROUP $GROUP( |\$)" /etc/pve/firewall/[0-9]*.fw)
  [ -z "$users" ] || die "these VMs use the security group $GROUP: $users. Take it out of their rules first."
  explain "Remove the security group."
  plan delete_rules "$RULES" '*'
  plan pvesh delete "$RULES"
}
