# Arithmetic on IPv4 networks. An address with no /length is a network of one.
# shellcheck shell=bash disable=SC2034

BYTE='(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])'
ADDRESS="$BYTE(\\.$BYTE){3}"
NETWORK="$ADDRESS(/(3[0-2]|[12][0-9]|[1-9]))?"
PRIVATE=(10.0.0.0/8 172.16.0.0/12 192.168.0.0/16)

# Sets $given, $first and $last: the address as written, and the network's two ends, as numbers.
measure() {
  local a b c d length
  IFS=./ read -r a b c d length <<<"$1"
  given=$((a << 24 | b << 16 | c << 8 | d))
  last=$((given | (1 << (32 - ${length:-32})) - 1))
  first=$((last + 1 - (1 << (32 - ${length:-32}))))
}

dotted() { echo "$(($1 >> 24)).$(($1 >> 16 & 255)).$(($1 >> 8 & 255)).$(($1 & 255))"; }

# contains OUTER INNER
contains() {
  local given first last inner_first inner_last
  measure "$2"
  inner_first=$first inner_last=$last
  measure "$1"
  ((first <= inner_first && inner_last <= last))
}

overlap() { contains "$1" "$2" || contains "$2" "$1"; }

is_private() {
  local range
  for range in "${PRIVATE[@]}"; do
    ! contains "$range" "$1" || return 0
  done
  return 1
}

# from_start NETWORK COUNT, and from_end likewise: the address that far inside the network.
from_start() { local given first last && measure "$1" && dotted $((first + $2)); }
from_end() { local given first last && measure "$1" && dotted $((last - $2)); }

# expect_networks OPTION LIST: Proxmox refuses a network that is not written with its first address.
expect_networks() {
  local each start
  expect "$1" "$2" "($NETWORK(,$NETWORK)*)?" "IPv4 networks or addresses with commas between"
  for each in ${2//,/ }; do
    start=$(from_start "$each" 0)
    [ "$start" = "${each%/*}" ] ||
      die "--$1: write $each as $start/${each#*/}, or as ${each%/*} for one address."
  done
}
