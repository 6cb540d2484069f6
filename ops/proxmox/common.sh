# What the scripts in this folder share. They run as root on a Proxmox VE node.
# shellcheck shell=bash disable=SC2034
set -euo pipefail
shopt -s inherit_errexit

ACCOUNT=guestyard@pve
TOKEN=worker
POOL=guestyard
GROUP=guestyard
ROLE=Guestyard
RULES=/cluster/firewall/groups/$GROUP
# The name of a network that prepare.sh made: gyard on the first node, gyard2 on the next.
OWN_NETWORK='gyard[0-9]*'

say() { echo "$*" >&2; }
die() { say "error: $*"; exit 1; }
usage() { sed -n '2,/^[^#]/s/^# \?//p' "$0"; }

# read_options "NAME..." "SWITCH..." ARGUMENT...: --some-name VALUE sets $some_name, and --switch sets $switch.
read_options() {
  local known=" $1 " switches=" $2 " name
  shift 2
  while [ $# -gt 0 ]; do
    case $1 in -h | --help) usage && exit 0 ;; esac
    name=${1#--}
    if [[ $1 == --?* && $switches == *" $name "* ]]; then
      printf -v "$name" 1
      shift
      continue
    fi
    [[ $1 == --* && $known == *" $name "* ]] || die "there is no option $1. See --help."
    [ $# -ge 2 ] || die "$1 needs a value."
    printf -v "${name//-/_}" %s "$2"
    shift 2
  done
}

# expect OPTION VALUE PATTERN WHAT
expect() { [[ $2 =~ ^($3)$ ]] || die "--$1 must be $4, not '$2'."; }

# fields KEY...: a line for each object of the JSON on standard input, its values joined by |.
# An SDN object that has not been applied yet has its values under "pending".
fields() {
  perl -MJSON::PP -0777 -e '
    binmode STDOUT, ":utf8";
    my $data = decode_json(<STDIN>);
    for my $row (ref $data eq "ARRAY" ? @$data : $data) {
      print join("|", map { ($row->{$_} // $row->{pending}{$_} // "") =~ s/\s+\z//r } @ARGV), "\n";
    }' "$@"
}

# get "PATH [OPTION...]" KEY...
get() {
  local json
  # shellcheck disable=SC2086
  json=$(pvesh get $1 --output-format json </dev/null) || die "could not read ${1%% *}."
  fields "${@:2}" <<<"$json"
}

# among LINE LINES
among() { [[ $'\n'$2$'\n' == *$'\n'"$1"$'\n'* ]]; }

# has LINE PATH KEY...: whether `get` prints that line. A read that fails must not pass for a no.
has() {
  local lines
  lines=$(get "${@:2}") || exit
  among "$1" "$lines"
}

# firewall_option FILE NAME: read from the file, since pvesh 9.2.7 to 9.2.18 cannot show the datacenter's.
firewall_option() {
  [ -e "$1" ] || return 0
  awk -F'[: \t]+' -v name="$2" '
    /^\[/ { inside = tolower($0) ~ /^\[options\]/ }
    inside && tolower($1) == name { value = toupper($2) }
    END { print value }' "$1"
}

# Sets $major, $minor, $node, and $cluster: a line NAME|ADDRESS|ONLINE for each node.
find_node() {
  local version status
  command -v pvesh >/dev/null || die "pvesh is missing. Run this as root on a Proxmox VE node."
  version=$(get /version version)
  IFS=.- read -r major minor _ <<<"$version"
  [ "$major" -ge 8 ] || die "Proxmox VE $major is too old. Upgrade to 8 or 9."
  status=$(get /cluster/status type local name ip online)
  node=$(awk -F'|' '$2 == 1 { print $3 }' <<<"$status")
  [ -n "$node" ] || die "could not tell which node this is."
  cluster=$(sed -n 's/^node|[^|]*|//p' <<<"$status")
}

address_of_node() { awk -F'|' -v name="$1" '$1 == name { print $2 }' <<<"$cluster"; }

# Sets $zones (NAME|TYPE|NODES|STATE) and $vnets (NAME|ZONE|STATE). STATE is empty unless a change is pending.
# Sets $own_network to the one that prepare.sh made for this node, if any.
find_networks() {
  zones="" vnets=""
  if is_installed libpve-network-perl; then
    zones=$(get "/cluster/sdn/zones --pending 1" zone type nodes state)
    vnets=$(get "/cluster/sdn/vnets --pending 1" vnet zone state)
  fi
  own_network=$(own_networks | awk -F'|' -v node="$node" '$2 == node { print $1; exit }')
}

# NAME|NODE for each network that prepare.sh made.
own_networks() {
  awk -F'|' -v own="^$OWN_NETWORK\$" '$1 ~ own && $2 == "simple" && $3 != "" { print $1 "|" $3 }' <<<"$zones"
}

is_installed() { [ "$(dpkg-query --show --showformat '${db:Status-Status}' "$1" 2>/dev/null)" = installed ]; }

# Nothing for a plain bridge.
zone_of() { awk -F'|' -v vnet="$1" '$1 == vnet { print $2 }' <<<"$vnets"; }

check_bridge() {
  [ -n "$(zone_of "$1")" ] || has "$1" "/nodes/$node/network --type any_bridge" iface ||
    die "$node has no bridge $1. Name one with --bridge."
}

# grant RUN PATH ROLE PROPAGATE: to both, because a token may do only what its user may do too.
# RUN is `command` to do it now, or `plan`.
grant() {
  local holder held
  held=$(get /access/acl path roleid propagate ugid)
  for holder in "users $ACCOUNT" "tokens $ACCOUNT!$TOKEN"; do
    among "$2|$3|$4|${holder#* }" "$held" ||
      "$1" pveum acl modify "$2" --roles "$3" --propagate "$4" "--${holder% *}" "${holder#* }"
  done
}
