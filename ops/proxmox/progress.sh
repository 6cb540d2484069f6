# Waiting for a VM that sets itself up. It reports in lines like "guestyard: installing the desktop", and ends
# a failure with "guestyard: failed". They come through its serial port, or as the output of its check.
# shellcheck shell=bash disable=SC2154

STALL_MINUTES=8
listener="" lines_shown=0

# For a guest that needs its network before it can install the guest agent.
listen_to_serial_port() {
  socat -u "UNIX-CONNECT:/var/run/qemu-server/$vmid.serial0" - >"$work/serial" &
  listener=$!
}

stop_listening() { [ -z "$listener" ] || kill "$listener" 2>/dev/null || true; }

printable() { LC_ALL=C tr -cd '\n[:print:]'; }

give_up() { die "$* VM $vmid is left as it is, to be looked at."; }

# Shows the lines of the guest's report that are new. `read` leaves out one that is still arriving.
show_report() {
  local line count=0
  while IFS= read -r line; do
    ((++count > lines_shown)) || continue
    [ "$line" != failed ] || give_up "the set-up failed, for the reason above."
    say "  $line"
    lines_shown=$count
  done < <(cat "$work/check" "$work/serial" | printable | sed -n 's/.*guestyard: //p')
}

# wait_for_guest MINUTES HINT CHECK...: until CHECK succeeds in the guest.
# HINT is shown if the guest never reports.
wait_for_guest() {
  local start=$SECONDS answer status written progress last_progress="" idle=0 minutes=0
  say "Waiting for it to set itself up, for at most $1 minutes."
  touch "$work/serial" "$work/check"
  while ((minutes < $1)); do
    sleep 10
    answer=$(qm guest exec "$vmid" --timeout 60 -- "${@:3}" 2>/dev/null) || answer=""
    [ -z "$answer" ] || fields out-data <<<"$answer" >"$work/check"
    show_report
    if [ -n "$answer" ] && [ "$(fields exitcode <<<"$answer")" = 0 ]; then return; fi
    (((SECONDS - start) / 60 > minutes)) || continue
    minutes=$(((SECONDS - start) / 60))
    status=$(get "$vm/status/current" status diskwrite)
    [ "${status%|*}" = running ] || give_up "the VM stopped before its set-up was done."
    written=${status#*|}
    say "After $minutes min: $((${written:-0} >> 20)) MiB written to its disk"
    # In steps of 32 MiB, because an idle system still writes its logs.
    progress="$lines_shown $((${written:-0} >> 25))"
    if [ "$progress" = "$last_progress" ]; then idle=$((idle + 1)); else idle=0; fi
    last_progress=$progress
    ((idle >= STALL_MINUTES)) || continue
    ((lines_shown == 0)) ||
      give_up "the set-up has stood still for $STALL_MINUTES minutes, at the last step above."
    printable <"$work/serial" | tail -n 15 >&2
    give_up "the set-up has not begun, and the VM has been idle for $STALL_MINUTES minutes. $2"
  done
  give_up "the set-up was not done after $1 minutes."
}
