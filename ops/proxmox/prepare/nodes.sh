# What Proxmox's API does not tell about a node. The other nodes of a cluster are asked over its own SSH.
# shellcheck shell=bash disable=SC2154

declare -A facts

# on_node NAME SCRIPT
on_node() {
  local keys=/etc/pve/nodes/$1/ssh_known_hosts options=(-n -o BatchMode=yes -o ConnectTimeout=10)
  if [ "$1" = "$node" ]; then
    bash -c "$2" </dev/null
    return
  fi
  [ ! -e "$keys" ] || options+=(-o "UserKnownHostsFile=$keys" -o GlobalKnownHostsFile=none)
  # shellcheck disable=SC2029
  ssh "${options[@]}" -o "HostKeyAlias=$1" "root@$(address_of_node "$1")" "$2"
}

print_facts() {
  [ ! -e /etc/network/interfaces.new ] || echo unapplied-interfaces
  ! grep -Eq '^\s*source(-directory)?\s+(/etc/network/)?interfaces\.d(/|/\*|/sdn)?\s*$' \
    /etc/network/interfaces || echo reads-sdn
  ! is_installed dnsmasq || echo dnsmasq
  ! ss -Hlun | grep -Eq ' (0\.0\.0\.0|\*):53 ' || echo port-53-taken
  ! iptables -S FORWARD | grep -qx -- '-P FORWARD DROP' || echo drops-forwarded
  ! iptables -t nat -S POSTROUTING | grep -Eq -- '-j (MASQUERADE|SNAT)' || echo nat
  ! iptables -t raw -S PREROUTING | grep -q 'fwbr+ -j CT --zone' || echo conntrack-zone
}

node_names() { cut -d'|' -f1 <<<"$cluster"; }

# Before a change that reaches every node.
survey_nodes() {
  local name
  for name in $(node_names); do
    grep -q "^$name|.*|1\$" <<<"$cluster" ||
      die "the node $name is offline, so it cannot be checked. This changes every node: bring it back first."
    facts[$name]=$(on_node "$name" "$(declare -f is_installed print_facts); print_facts") ||
      die "could not check the node $name over SSH."
  done
}

# holds NODE FACT
holds() { among "$2" "${facts[$1]}"; }

# vms_matching PATTERN FILE...: the ids of the VMs and containers whose files have such a line.
vms_matching() { grep -Els -- "$@" | sed -E 's,.*/([0-9]+)\..*,\1,' | sort -un | paste -sd' ' || true; }

vms_configured_with() { vms_matching "$1" /etc/pve/nodes/*/{qemu-server,lxc}/*.conf; }

pool_members() { get /cluster/resources pool vmid | sed -n "s/^$POOL|\([0-9]\)/\1/p"; }
