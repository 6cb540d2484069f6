-- Asks a job to wrap up. A new attempt does that, so whatever the last one was waiting for is dropped.
-- A job that is asked to finish is not kept, and one that is kept ends.
--
-- Arguments: id
-- Writes:    job:ID, guest:ID, ready. It ends a job that has not started
-- Reply:     {job}
-- Refusals:  not_found, held
-- Includes:  base, ending, jobs, keeping, workers

local job = load_job(args.id)
if not job then return refuse('not_found') end
if job.outcome or job.finishing then return {show = job.id} end
if job.inbox_closed and not job.kept then
  -- It is wrapping up already.
  write_job(job, {keep_declined = 1})
  return {show = job.id}
end
if job.hold and job.state == 'waiting' then return refuse('held') end

write_job(job, {finishing = 1})
if job.kept then
  end_keeping(job)
elseif job.state == 'running' then
  hand_over(job)
elseif job.state == 'waiting' then
  go_on(job)
else
  stop(job, 'failed', 'asked_to_finish', 'The job was asked to finish before it had started. Nothing ran.')
end
return {show = job.id}
