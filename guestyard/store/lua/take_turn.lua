-- A semaphore across processes. Takes or renews one of `limit` places, or with `leave` gives it up.
--
-- turn:NAME   sorted set of holders, by the time when each is presumed dead

local holders = key('turn', args.name)
call('ZREMRANGEBYSCORE', holders, '-inf', whole(now))
if args.leave then
  call('ZREM', holders, args.holder)
  return
end
if not call('ZSCORE', holders, args.holder) and call('ZCARD', holders) >= args.limit then return end
call('ZADD', holders, after(rules.lease_seconds), args.holder)
call('PEXPIREAT', holders, after(rules.lease_seconds))
return {renew_seconds = rules.lease_seconds / 4}
