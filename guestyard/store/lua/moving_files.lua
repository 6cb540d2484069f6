-- Holds off the deadline for starting or running while an attempt moves files.
--
-- Arguments: id, token
--            seconds  for how long
--            status?  the job's new status line
-- Writes:    job:ID, events:ID
-- Reply:     empty
-- Refusals:  lease_lost
-- Includes:  base, jobs, workers

local job = held_job(args.id, args.token)
if not job then return refuse('lease_lost') end

write_job(job, {moving_files_until = service_time() + args.seconds * 1000})
if args.status and args.status ~= job.status then
  write_job(job, {status = args.status})
  emit(job, 'status', cjson.encode({text = args.status}))
end
