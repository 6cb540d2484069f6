-- Holds a job for an admin, or lets it go on. A job that has not started is held as soon as it starts.
--
-- Arguments: id
--            question?  {id, json}, which says why it is held. Without one, the hold ends
-- Writes:    job:ID, guest:ID, ready, the guests' upkeep
-- Reply:     {job}
-- Refusals:  not_found, already_over
-- Includes:  base, ending, jobs, keeping, workers

local job = load_job(args.id)
if not job then return refuse('not_found') end

if args.question and job.outcome then return refuse('already_over') end
if args.question and not job.hold then
  write_job(job, {hold = args.question.json, hold_id = args.question.id})
  if job.state == 'running' or job.state == 'waiting' then freeze(job) end
elseif job.hold and not args.question then
  write_job(job, {hold = false, hold_id = false})
  if job.state == 'waiting' then (job.kept and not job.finishing and keep_again or go_on)(job) end
end
return {show = job.id}
