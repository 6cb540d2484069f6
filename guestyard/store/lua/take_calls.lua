-- Gives an attempt its job's open calls.
--
-- Arguments: id, token
--            known    the calls that the attempt is working on
--            manual?  the job is a manual one, whose calls wait until its setup is over
-- Writes:    call:ID:CALL
-- Reply:     {calls: [{id, request?, stop?, wanted?}]}. A known call comes without its request.
--            `stop` is `cancelled` or `job_ended`. `wanted` comes while the caller waits for live output
-- Refusals:  lease_lost
-- Includes:  base, calls, workers

local job = held_job(args.id, args.token)
if not job then return refuse('lease_lost') end

local is_at_work = job.state ~= 'waiting'
if args.manual and is_at_work and not job.takes_calls then return {calls = {}} end
local is_closing = job.finishing or (is_at_work and job.takes_calls == 'no more')

local calls = {}
for i, id in ipairs(open_calls(job)) do
  local open = call('HMGET', call_key(job, id), 'stop', 'wanted', 'live')
  local stop = open[1] and 'cancelled' or is_closing and 'job_ended' or nil
  calls[i] = {id = id, stop = stop, wanted = not open[3] and open[2] or nil}
  local is_known = false
  for _, known in ipairs(args.known) do is_known = is_known or known == id end
  if not is_known then calls[i].request = call('HGET', call_key(job, id), 'request') end
  call('HSET', call_key(job, id), 'taken', 1)
end
return {calls = calls}
