-- A semaphore across processes, first come first served. Joins the line or renews a place in it, or with
-- `leave` gives that up. The first `limit` in the line have their turn.
--
-- turn:NAME        sorted set of holders and waiters, by arrival
-- turn-until:NAME  the same, by the time when each is presumed dead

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
