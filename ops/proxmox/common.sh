# What the scripts in this folder share. They run as root on a Proxmox VE node.
# shellcheck shell=bash disable=SC2034
set -euo pipefail
shopt -s inherit_errexit

ACCOUNT=guestyard@pve
TOKEN=worker
POOL=guestyard
GROUP=guestyard
ROLE=Guestyard

say() { echo "$*" >&2; }
die() { say "error: $*"; exit 1; }
usage() { sed -n '2,/^[^#]/s/^# \?//p' "$0"; }

# read_options "NAME..." ARGUMENT...: each --some-name VALUE sets $some_name.
read_options() {
  local known=" $1 " name
  shift
  while [ $# -gt 0 ]; do
    case $1 in -h | --help) usage && exit 0 ;; esac
    name=${1#--}
    [[ $1 == --* && $known == *" $name "* ]] || die "there is no option $1. See --help."
    [ $# -ge 2 ] || die "$1 needs a value."
    printf -v "${name//-/_}" %s "$2"
    shift 2
  done
}

# expect OPTION VALUE PATTERN WHAT
expect() { [[ $2 =~ ^($3)$ ]] || die "--$1 must be $4, not '$2'."; }

# fields KEY...: a line for each object of the JSON on standard input, its values joined by |.
fields() {
  perl -MJSON::PP -0777 -e '
    binmode STDOUT, ":utf8";
    my $data = decode_json(<STDIN>);
    for my $row (ref $data eq "ARRAY" ? @$data : $data) {
      print join("|", map { ($row->{$_} // "") =~ s/\s+\z//r } @ARGV), "\n";
    }' "$@"
}

# get PATH KEY...
get() { pvesh get "$1" --output-format json | fields "${@:2}"; }

# has LINE PATH KEY...: whether `get` prints that line. A read that fails must not pass for a no.
has() {
  local lines
  lines=$(get "${@:2}") || die "could not read $2."
  grep -qxF -- "$1" <<<"$lines"
}

# Sets $major and $node.
find_node() {
  command -v pvesh >/dev/null || die "pvesh is missing. Run this as root on a Proxmox VE node."
  major=$(get /version version | cut -d. -f1)
  [ "$major" -ge 8 ] || die "Proxmox VE $major is too old. Upgrade to 8 or 9."
  node=$(get /cluster/status local name | sed -n 's/^1|//p')
  [ -n "$node" ] || die "could not tell which node this is."
}

# grant PATH ROLE PROPAGATE: to both, because a token may do only what its user may do too.
grant() {
  local holder
  for holder in "users $ACCOUNT" "tokens $ACCOUNT!$TOKEN"; do
    has "$1|$2|$3|${holder#* }" /access/acl path roleid propagate ugid && continue
    say "Granting $2 on $1 to ${holder#* }"
    pveum acl modify "$1" --roles "$2" --propagate "$3" "--${holder% *}" "${holder#* }"
  done
}
