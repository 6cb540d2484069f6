#!/bin/bash
# Makes Guestyard's roles, user, token, pool and security group. Run it once for a cluster, or again at will.
#
#   --workers NETWORK,...  the addresses of Guestyard's workers, which alone may connect to a guest
#   --bridge vmbr0       the bridge or VNet that guests will use
#   --dns ADDRESS,...    resolvers that guests may ask (default: this node's)
#   --block NETWORK,...  public IPv4 networks to keep guests from, such as your site's own
#   --firewall yes|no    whether to turn the datacenter firewall on (default: ask)
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

PRIVILEGES=Datastore.AllocateSpace,SDN.Use,VM.Allocate,VM.Audit,VM.Clone,VM.Console,VM.PowerMgmt
# Private, shared, link-local, multicast and reserved addresses, and both halves of IPv6.
CLOSED=(10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10 169.254.0.0/16 224.0.0.0/3 ::/1 8000::/1)
LINK_PORT=7439
RULES=/cluster/firewall/groups/$GROUP
BYTE='(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])'
ADDRESS="$BYTE(\\.$BYTE){3}"
NETWORK="$ADDRESS(/(3[0-2]|[12][0-9]|[1-9]))?"

sorted() { tr , '\n' | LC_ALL=C sort | paste -sd,; }

make_role() {
  local held
  if ! has "$1" /access/roles roleid; then
    say "Making the role $1"
    pveum role add "$1" --privs "$2"
    return
  fi
  held=$(get /access/roles roleid privs | sed -n "s/^$1|//p" | sorted)
  [ "$held" != "$(sorted <<<"$2")" ] || return 0
  say "Updating the privileges of the role $1"
  pveum role modify "$1" --privs "$2"
}

make_token() {
  local secret
  if has "$TOKEN" "/access/users/$ACCOUNT/token" tokenid; then
    say "The token exists. For a new secret, run this again after: pveum user token remove $ACCOUNT $TOKEN"
    return
  fi
  secret=$(pveum user token add "$ACCOUNT" "$TOKEN" --privsep 1 --output-format json | fields value)
  say "Put these in the instance's settings now. Proxmox never shows the secret again."
  printf 'token_id = "%s"\ntoken_secret = "%s"\n' "$ACCOUNT!$TOKEN" "$secret"
}

make_access() {
  local agent=VM.GuestAgent.Unrestricted
  [ "$major" -ge 9 ] || agent=VM.Monitor
  make_role "$ROLE" "$PRIVILEGES,$agent"
  make_role "${ROLE}Audit" Sys.Audit
  has "$POOL" /pools poolid || pveum pool add "$POOL" --comment "Guestyard's templates and guests"
  has "$ACCOUNT" /access/users userid || pveum user add "$ACCOUNT" --comment Guestyard
  make_token
  grant "/pool/$POOL" "$ROLE" 1
  # To read the datacenter firewall, and nothing below it.
  grant / "${ROLE}Audit" 0
}

# A node may have public addresses, which the private ranges leave open.
node_addresses() {
  local names name
  get /cluster/status ip
  names=$(get /nodes status node | sed -n 's/^online|//p')
  for name in $names; do
    get "/nodes/$name/network" address
  done
}

make_group() {
  local addresses target protocol above
  addresses=$(node_addresses | sed -En "/^$ADDRESS\$/p" | sort -u)
  has "$GROUP" /cluster/firewall/groups group ||
    pvesh create /cluster/firewall/groups --group "$GROUP" --comment "The internet, but no LAN and no node"
  for target in "${CLOSED[@]}" $addresses ${block//,/ }; do
    has "1|out|DROP|$target||" "$RULES" enable type action dest proto source && continue
    say "Closing $target"
    pvesh create "$RULES" --enable 1 --type out --action DROP --dest "$target"
  done
  # Last, because a new rule goes to the top.
  above=$(get "$RULES" enable type action dest proto dport | sed '/^1|out|DROP|/,$d')
  for target in ${dns//,/ }; do
    for protocol in tcp udp; do
      grep -qxF "1|out|ACCEPT|$target|$protocol|53" <<<"$above" && continue
      say "Opening DNS over $protocol at $target"
      pvesh create "$RULES" --enable 1 --type out --action ACCEPT --dest "$target" --proto $protocol --dport 53
    done
  done
}

# One rule, so that a later --workers takes the place of an earlier one.
open_link() {
  local position
  [ -n "$workers" ] || return 0
  has "1|in|ACCEPT|$workers|tcp|$LINK_PORT" "$RULES" enable type action source proto dport && return
  say "Opening the guests' port $LINK_PORT to $workers"
  position=$(get "$RULES" type dport pos | sed -n "s/^in|$LINK_PORT|//p")
  [ -z "$position" ] || pvesh delete "$RULES/$position"
  pvesh create "$RULES" --enable 1 --type in --action ACCEPT --source "$workers" --proto tcp --dport $LINK_PORT
}

describe_link() {
  local subnet
  if ! has "1|in|$LINK_PORT" "$RULES" enable type dport; then
    say "No worker may connect to a guest, so commands and files will be slow. Name the workers with --workers."
    return
  fi
  subnet=$(ip -4 route show dev "$bridge" proto kernel | awk 'NR == 1 { print $1 }')
  [ -n "$subnet" ] || die "this node has no address on $bridge. Set guest_subnets to the guests' subnet yourself."
  printf 'guest_subnets = ["%s"]\n' "$subnet"
  say "A worker that has no route to the guests needs one: ip route add $subnet via $(get /cluster/status local ip | sed -n 's/^1|//p')"
}

turn_firewall_on() {
  local state
  state=$(get /cluster/firewall/options enable)
  [ "${state:-0}" = 0 ] || return 0
  if [ "$firewall" = ask ]; then
    say "
The datacenter firewall is off, so no guest is isolated. Turning it on also filters traffic to every node:
by default only the web interface, SSH and consoles stay open, and only from the nodes' own network.
If you reach this node from elsewhere, or it serves anything else, add rules for that first."
    printf 'Turn the datacenter firewall on? [y/N] ' >&2
    read -r firewall || true
  fi
  case ${firewall,,} in
    y | yes) pvesh set /cluster/firewall/options --enable 1 ;;
    *) say "The datacenter firewall stays off. Guestyard refuses its templates until it is on." ;;
  esac
}

workers="" bridge=vmbr0 dns="" block="" firewall=ask
read_options "workers bridge dns block firewall" "$@"
expect firewall "$firewall" "yes|no|ask" "yes or no"
expect dns "$dns" "($ADDRESS(,$ADDRESS)*)?" "IPv4 addresses with commas between"
expect block "$block" "($NETWORK(,$NETWORK)*)?" "IPv4 networks with commas between"
expect workers "$workers" "($NETWORK(,$NETWORK)*)?" "IPv4 addresses or networks with commas between"
find_node
if [ -z "$dns" ]; then
  dns=$(get "/nodes/$node/dns" dns1 dns2 dns3 | tr '|' '\n' | sed -En "/^127\\./d; /^$ADDRESS\$/p")
  [ -n "$dns" ] || die "this node has no IPv4 resolver that a guest could ask. Name one with --dns."
fi

make_access
make_group
open_link
turn_firewall_on
describe_link
say "Done. Next, build a template with ubuntu-template.sh or windows-template.sh."
