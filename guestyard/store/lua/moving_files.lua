-- An attempt is moving files, so the deadline for starting or running does not end the job for a while.

local job = held_job()
if not job then return refuse('lease_lost') end

write_job(job, {moving_files_until = service_time() + args.seconds * 1000})
if args.status and args.status ~= job.status then
  write_job(job, {status = args.status})
  emit(job, 'status', cjson.encode({text = args.status}))
end
