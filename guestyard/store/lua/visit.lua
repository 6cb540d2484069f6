-- Announces a visit to a job's guest. A guest that is paused for a question is woken.
--
-- Arguments: id
-- Writes:    job:ID, guest:ID, timers, ready
-- Reply:     {job}
-- Refusals:  not_found
-- Includes:  base, ending, visits

local job = load_job(args.id)
if not job then return refuse('not_found') end
return visit(job) or {show = job.id}
