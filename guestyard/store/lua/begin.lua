-- Starts an attempt under the caller's token, if the entry in `ready` is still this worker's and it can run the job.
-- A job that it cannot run is left for another worker.
--
-- Arguments: id, entry          the job, and its entry in `ready`
--            token              the new attempt's token
--            worker, abilities  the worker's name, and what it can do
-- Writes:    job:ID, guest:ID, timers, ready, passed
-- Reply:     {job}
-- Refusals:  lease_lost
-- Includes:  base, ending, guests, jobs, needs, queue

local job = load_job(args.id)
if not job then drop_ready_entry(args.entry) end
if not job or job.ready_entry ~= args.entry then return refuse('lease_lost') end

if job.token ~= args.token then
  local mine = call('XPENDING', key('ready'), GROUP, args.entry, args.entry, 1, args.worker)
  if job.token or #mine == 0 then return refuse('lease_lost') end
  if #lacking(args.abilities, attempt_needs(job)) > 0 then
    pass_on(job)
    return refuse('lease_lost')
  end
  write_job(job, {token = args.token, attempts = tonumber(job.attempts or 0) + 1, writes = 0, renewed_at = now})
  write_guest(read_guest(job.guest), {keeper = args.token})
  -- The time to start counts from here, because the wait for a free worker is not the guest's fault.
  if job.state == 'starting' then set_deadline(job, rules.limits.start_seconds) else run_clock(job) end
end
return {show = job.id}
