-- Cancels a job.
--
-- Arguments: id
--            discard?  destroy its guest with no last save
-- Writes:    cancel:ID, job:ID. It ends the job
-- Reply:     {job}
-- Refusals:  not_found
-- Includes:  base, ending, jobs

local job = read_job(args.id)
if not job then return refuse('not_found') end
if not job.outcome then cancel(job) end
job = read_job(args.id)
if args.discard and job.last_save then
  end_last_save(job, 'It was discarded, as asked.')
  conclude_if_ready(job)
end
return {show = job.id}
