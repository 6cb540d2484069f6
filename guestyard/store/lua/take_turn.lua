-- A semaphore across processes, first come first served. Joins a line, or renews a place in it.
--
-- turn:NAME         sorted set of holders and waiters, by arrival
-- turn-until:NAME   the same, by the time when each is presumed dead
--
-- Arguments: name, holder  the line, and the caller's name in it
--            limit         how many may have their turn at once
--            leave?        give the place up
-- Writes:    turn:NAME, turn-until:NAME
-- Reply:     {ahead, renew_seconds}. It is the caller's turn once `ahead` is 0 or less. Empty after `leave`
-- Includes:  base

local line, alive = key('turn', args.name), key('turn-until', args.name)

local function remove(holder)
  call('ZREM', line, holder)
  call('ZREM', alive, holder)
end

if not recovering() then
  for _, holder in ipairs(call('ZRANGEBYSCORE', alive, '-inf', whole(now), 'LIMIT', 0, 100)) do remove(holder) end
end
if args.leave then return remove(args.holder) end

call('ZADD', line, 'NX', whole(next_number()), args.holder)
call('ZADD', alive, after(rules.lease_seconds), args.holder)
for _, name in ipairs({line, alive}) do call('PEXPIREAT', name, after(10 * rules.lease_seconds)) end
return {ahead = call('ZRANK', line, args.holder) + 1 - args.limit, renew_seconds = rules.lease_seconds / 4}
