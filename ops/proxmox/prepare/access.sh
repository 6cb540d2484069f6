# The roles, the pool, the user and its token.
# shellcheck shell=bash disable=SC2013,SC2153,SC2154

PRIVILEGES=Datastore.AllocateSpace,SDN.Use,VM.Allocate,VM.Audit,VM.Clone,VM.Console,VM.PowerMgmt

sorted() { tr , '\n' | LC_ALL=C sort | paste -sd,; }

# plan_role NAME PRIVILEGES ROLES
plan_role() {
  local held
  held=$(grep "^$1|" <<<"$3") || { plan pveum role add "$1" --privs "$2" && return; }
  [ "$(sorted <<<"${held#*|}")" = "$(sorted <<<"$2")" ] || plan pveum role modify "$1" --privs "$2"
}

make_token() {
  local secret
  secret=$(pveum user token add "$1" "$2" --privsep 1 --output-format json | fields value)
  say "Put these in the instance's settings now. Proxmox never shows the secret again."
  printf 'token_id = "%s"\ntoken_secret = "%s"\n' "$1!$2" "$secret" >&3
}

plan_access() {
  local agent=VM.GuestAgent.Unrestricted roles tokens="" granted path
  [ "$major" -ge 9 ] || agent=VM.Monitor
  explain "Make a pool, and an API token that may manage the VMs in it and no others."
  roles=$(get /access/roles roleid privs)
  plan_role "$ROLE" "$PRIVILEGES,$agent" "$roles"
  plan_role "${ROLE}Audit" Sys.Audit "$roles"
  has "$POOL" /pools poolid || plan pveum pool add "$POOL" --comment "Templates and guests of Guestyard"
  if has "$ACCOUNT" /access/users userid; then
    tokens=$(get "/access/users/$ACCOUNT/token" tokenid)
  else
    plan pveum user add "$ACCOUNT" --comment Guestyard
  fi
  if among "$TOKEN" "$tokens"; then
    say "The token exists. For a new secret, run this again after: pveum user token remove $ACCOUNT $TOKEN"
  else
    plan make_token "$ACCOUNT" "$TOKEN"
  fi
  # A new token also needs what the template scripts granted to the one before it.
  granted=$(get /access/acl ugid roleid propagate path | sed -n "s/^$ACCOUNT|$ROLE|1|//p")
  for path in $(sort -u <<<"/pool/$POOL"$'\n'"$granted"); do
    grant plan "$path" "$ROLE" 1
  done
  # To read the datacenter firewall, and nothing below it.
  grant plan / "${ROLE}Audit" 0
}

plan_access_removal() {
  local role
  explain "Remove the user with its token and grants, the roles and the pool."
  ! has "$ACCOUNT" /access/users userid || plan pveum user delete "$ACCOUNT"
  for role in "$ROLE" "${ROLE}Audit"; do
    ! has "$role" /access/roles roleid || plan pveum role delete "$role"
  done
  ! has "$POOL" /pools poolid || plan pveum pool delete "$POOL"
}
