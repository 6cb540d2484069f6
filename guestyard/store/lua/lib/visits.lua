-- Visits: the owner's own use of a job's guest, such as a command, a terminal or a forwarded port.
--
-- A job's field `visits` counts them, and `visited_at` is the last use, by the service's clock. A visited job that is
-- `waiting` has an attempt, which only serves the visitors. Its question stays open meanwhile.
--
-- Refusals:  nothing_to_enter, held
-- Includes:  base, jobs, workers

local function note_use(job)
  write_job(job, {visited_at = service_time()})
  -- A held job's deadline is that of its hold.
  if job.kept and job.state == 'waiting' and not job.hold then set_deadline(job, rules.limits.keep_seconds) end
end

-- Returns a refusal if the job's guest cannot be entered. Otherwise a worker holds the job, or will once it starts.
local function visit(job)
  if job.outcome or job.finishing then return refuse('nothing_to_enter', 'is ending or over') end
  if job.state == 'confirming' then return refuse('nothing_to_enter', 'is not confirmed yet') end
  if job.hold then return refuse('held') end
  write_job(job, {visits = tonumber(job.visits or 0) + 1})
  note_use(job)
  if job.state == 'waiting' then wake(job) end
end
