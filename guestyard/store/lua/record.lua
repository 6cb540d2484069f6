-- An attempt's write: transcript entries, events and counters, all or nothing.

local job = held_job()
if not job then return refuse('lease_lost') end
-- Writes are numbered, so one whose reply was lost can be sent again.
if args.write <= tonumber(job.writes) then return {seconds_left = seconds_left(job)} end
write_job(job, {writes = args.write, output_at = args.output_at})
if args.progress then write_job(job, {crashes = 0, progress_at = now}) end

if job.state == 'starting' then
  observe('guest_start', job.moved_at)
  move(job, 'running')
  run_clock(job)
end
for _, entry in ipairs(args.entries) do call('RPUSH', key('transcript', job.id), entry) end
for field, amount in pairs(args.counts) do call('HINCRBY', key('job', job.id), field, whole(amount)) end
for _, event in ipairs(args.events) do emit(job, event.type, event.json) end
if args.status and args.status ~= job.status then
  write_job(job, {status = args.status})
  emit(job, 'status', cjson.encode({text = args.status}))
end
return {seconds_left = seconds_left(job)}
