-- Notes that someone is there to confirm a job, which then waits for their answer.
--
-- Arguments: id
--            shown  false if they cannot see the question yet, because another comes first
-- Writes:    job:ID, timers
-- Reply:     {job}
-- Refusals:  not_found
-- Includes:  base, ending, jobs

local job = load_job(args.id)
if not job then return refuse('not_found') end
if job.state == 'confirming' and not job.seen and (args.shown or not job.watched) then
  write_job(job, {watched = 1, seen = args.shown and 1})
  set_deadline(job, rules.confirm.answer_seconds)
end
return {show = job.id}
