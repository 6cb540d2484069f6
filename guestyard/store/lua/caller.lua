-- A blocking tool call tells us that it is `attached` (again and again), has `replied`, or was `dropped`.
-- Only a drop starts the clock, so a caller whose API process died cancels nothing.

local job = load_job(args.id)
if not job or job.outcome then return end
local callers, timer = key('callers', job.id), 'abandon:' .. job.id

call('ZREMRANGEBYSCORE', callers, '-inf', whole(now))
if args.change == 'attached' then
  call('ZADD', callers, after(rules.lease_seconds), args.caller)
else
  call('ZREM', callers, args.caller)
end
if args.change ~= 'dropped' then
  call('ZREM', key('timers'), timer)
  return
end

-- Another caller on record may be dead. If it lives, it stops the clock before its own time is up.
local other = call('ZRANGE', callers, -1, -1, 'WITHSCORES')[2]
if not other and job.state == 'confirming' then return abandon(job) end
local due = math.max(now + rules.abandon_seconds * 1000, tonumber(other or 0))
call('ZADD', key('timers'), whole(due), timer)
