-- Counts as a use of a job's guest, without waking one that is parked.
--
-- Arguments: id
-- Writes:    job:ID, timers
-- Reply:     empty
-- Refusals:  not_found, already_over
-- Includes:  base, ending, visits

local job = load_job(args.id)
if not job then return refuse('not_found') end
if job.outcome or job.finishing then return refuse('already_over') end
note_use(job)
