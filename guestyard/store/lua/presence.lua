-- Tells an attempt how its job's visits stand, and whether a job that was waiting goes on.
--
-- Arguments: id, token
--            in_use?   a visit is in progress
--            waiting?  the attempt takes the job to be waiting
-- Writes:    job:ID, timers
-- Reply:     {visits, quiet_seconds?, job?}. `quiet_seconds` is the time since the last use, if there was any.
--            `job` comes if it waits no longer, and the attempt must then continue it
-- Refusals:  lease_lost
-- Includes:  base, view, visits, workers

local job = held_job(args.id, args.token)
if not job then return refuse('lease_lost') end

if args.in_use then note_use(job) end
local reply = {visits = tonumber(job.visits or 0)}
if job.visited_at then reply.quiet_seconds = math.max(service_time() - tonumber(job.visited_at), 0) / 1000 end
if args.waiting and job.state == 'running' then
  start_work(job)
  reply.job = job_view(job)
end
return reply
