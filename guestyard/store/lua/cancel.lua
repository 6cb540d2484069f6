local job = read_job(args.id)
if not job then return refuse('not_found') end
if not job.outcome then cancel(job) end
return {show = job.id}
