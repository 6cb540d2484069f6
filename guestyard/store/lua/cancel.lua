local job = read_job(args.id)
if not job then return refuse('not_found') end
if not job.outcome then
  call('SET', key('cancel', job.id), '1')
  load_job(job.id)
end
return {show = job.id}
