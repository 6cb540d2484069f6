-- Gives a worker the guests that must be created, paused or destroyed, and renews the ones that it is working on.
-- A guest of an instance or an image that its settings lack is left to another.

local until_then = after(rules.lease_seconds)
for _, hold in ipairs(args.holds) do
  if call('HGET', key('guest', hold.id), 'keeper') == hold.token then
    call('ZADD', key('chores'), 'XX', until_then, hold.id)
  end
end

local taken = {}
for _, id in ipairs(call('ZRANGEBYSCORE', key('chores'), '-inf', whole(now))) do
  if #taken == args.count then break end
  local guest = read_guest(id)
  if #lacking(args.abilities, upkeep_need(guest)) == 0 then
    write_guest(guest, {keeper = args.token})
    call('ZADD', key('chores'), until_then, id)
    taken[#taken + 1] = guest_view(guest)
  end
end
return {guests = taken}
