#!/bin/bash
# Gives Guestyard a network, firewall rules, a pool and an API token. Run it on each node that is to have
# guests, and again at will. It shows what it will do, and asks first.
#
#   --workers NETWORK,...  the addresses of Guestyard's workers, which alone may connect to a guest
#   --subnet NETWORK       the guests' own subnet (default: 10.77.0.0/20, and the next /20 on the next node)
#   --bridge NAME          put guests on this bridge or VNet of yours, and make no network
#   --dns ADDRESS,...      resolvers that guests on that bridge use (default: this node's)
#   --block NETWORK,...    public IPv4 networks to keep guests from, such as your site's own
#   --firewall yes|no      whether to turn the datacenter firewall on (default: yes)
#   --yes                  do not ask
#   --undo                 remove what this script made
# shellcheck source-path=SCRIPTDIR
here=$(dirname "$0")
source "$here/common.sh"
source "$here/prepare/plan.sh"
source "$here/prepare/addresses.sh"
source "$here/prepare/nodes.sh"
source "$here/prepare/access.sh"
source "$here/prepare/network.sh"
source "$here/prepare/firewall.sh"

check_options() {
  expect firewall "$firewall" "yes|no|" "yes or no"
  expect dns "$dns" "($ADDRESS(,$ADDRESS)*)?" "IPv4 addresses with commas between"
  expect bridge "$bridge" "([A-Za-z][A-Za-z0-9_.-]*)?" "the name of a bridge or VNet"
  expect subnet "$subnet" "($ADDRESS/(1[6-9]|2[0-8]))?" "an IPv4 network from /16 to /28"
  expect_networks subnet "$subnet"
  expect_networks workers "$workers"
  expect_networks block "$block"
  [ -z "$subnet" ] || is_private "$subnet" || die "--subnet must be inside one of: ${PRIVATE[*]}"
  [ -z "$subnet" ] || [ -z "$bridge" ] || die "--subnet is for the guests' own network, so leave out --bridge."
}

choose_resolvers() {
  [ -z "$dns" ] || return 0
  if node_serves 53; then
    dns=$gateway
  else
    # Tailscale's resolver answers only on the machine itself.
    dns=$(node_resolvers | sed '/^100\.100\.100\.100$/d')
  fi
  [ -n "$dns" ] || die "this node has no IPv4 resolver that a guest could ask. Name one with --dns."
}

plan_setup() {
  if [[ $bridge =~ ^($OWN_NETWORK)?$ ]]; then
    choose_own_network
    plan_own_network
  else
    look_at_shared_network
    choose_resolvers
  fi
  plan_group
  plan_node_rules
  plan_switch
  plan_access
}

plan_undo() {
  local others members
  others=$(own_networks | awk -F'|' -v node="$node" '$2 != node { print $2 }' | paste -sd' ')
  if [ -n "$others" ]; then
    say "The token, the pool and the security group stay until this has also been run on: $others"
  else
    members=$(pool_members | paste -sd' ')
    [ -z "$members" ] || die "the pool $POOL still holds: $members. Stop Guestyard, then run: qm destroy ID"
    plan_access_removal
    plan_switch_removal
  fi
  plan_node_rules_removal
  [ -n "$others" ] || plan_group_removal
  plan_own_network_removal
}

workers="" subnet="" bridge="" dns="" block="" firewall="" yes="" undo="" gateway=""
SSH_CONNECTION=${SSH_CONNECTION:-}
read_options "workers subnet bridge dns block firewall" "yes undo" "$@"
check_options
find_node
say "Looking at $node. Nothing is changed yet."
find_networks
find_subnets
if [ -n "$undo" ]; then plan_undo; else plan_setup; fi

if [ ${#steps[@]} = 0 ]; then
  say "Nothing needs changing."
else
  show_plan
  # A script that gives --firewall has answered in advance. A person is asked all the same.
  [ -n "$yes" ] || agreed "${firewall:+yes}" ||
    die "nothing was changed. To go ahead without a question, add --yes."
  carry_out
fi
[ -z "$undo" ] || exit 0
describe_link
[[ $bridge =~ ^$OWN_NETWORK$ ]] && bridge=""
say "Done. Next, build a template: $here/ubuntu-template.sh${bridge:+ --bridge $bridge}"
