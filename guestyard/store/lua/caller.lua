-- Tracks the blocking tool calls that wait on a job, so that a job whose callers have all left is cancelled.
-- Only a dropped call starts the timer for that, so an API process that dies cancels nothing.
--
-- Arguments: id, caller  the job, and a name for this call
--            change      attached (sent again and again), replied or dropped
-- Writes:    callers:ID, timers. It may end a job that is not confirmed yet
-- Reply:     empty
-- Includes:  base, ending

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

-- Another caller on record may be dead, so the timer is set anyway. A live one removes it before it is due.
local other = call('ZRANGE', callers, -1, -1, 'WITHSCORES')[2]
if not other and job.state == 'confirming' then return abandon(job) end
local due = math.max(now + rules.abandon_seconds * 1000, tonumber(other or 0))
call('ZADD', key('timers'), whole(due), timer)
