-- Gives a worker the guests that must be created, paused or destroyed, and renews the ones that it is working on.
--
-- Arguments: token      makes the worker the keeper of the guests that it takes
--            count      the most guests to take
--            abilities  what it can do. A guest whose instance or image it lacks is left to another worker
--            holds      [{id, token}], the guests that it is working on
-- Writes:    guest:ID, the guests' upkeep
-- Reply:     {guests}
-- Includes:  base, guests, needs

local until_then = after(rules.lease_seconds)
for _, hold in ipairs(args.holds) do
  if call('HGET', key('guest', hold.id), 'keeper') == hold.token then
    call('ZADD', UPKEEP, 'XX', until_then, hold.id)
  end
end

local taken = {}
for _, id in ipairs(call('ZRANGEBYSCORE', UPKEEP, '-inf', whole(now))) do
  if #taken == args.count then break end
  local guest = read_guest(id)
  if #lacking(args.abilities, upkeep_need(guest)) == 0 then
    write_guest(guest, {keeper = args.token})
    call('ZADD', UPKEEP, until_then, id)
    taken[#taken + 1] = guest_view(guest)
  end
end
return {guests = taken}
