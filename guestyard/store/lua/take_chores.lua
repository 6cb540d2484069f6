-- Gives a worker the guests that must be created, paused or destroyed, and renews the ones that it is working on.

local until_then = after(rules.lease_seconds)
for _, hold in ipairs(args.holds) do
  if call('HGET', key('guest', hold.id), 'keeper') == hold.token then
    call('ZADD', key('chores'), 'XX', until_then, hold.id)
  end
end

local taken = {}
for _, id in ipairs(call('ZRANGEBYSCORE', key('chores'), '-inf', whole(now), 'LIMIT', 0, args.count)) do
  local guest = read_guest(id)
  write_guest(guest, {keeper = args.token})
  call('ZADD', key('chores'), until_then, id)
  taken[#taken + 1] = guest_view(guest)
end
return {guests = taken}
