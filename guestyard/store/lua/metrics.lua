-- Gives the deployment's figures to one process at a time, so that a sum over replicas is right.
-- The work grows with the number of guests, and not with the number of jobs.
--
-- reporter   the name of that process, kept for a lease
--
-- Arguments: process  the caller's name
--            read?    give the figures. Without it, the caller only becomes or stays the reporter
--            leave?   stop being the reporter
-- Reads:     metrics, guests, guest:ID, job:ID, index:STATE:SCOPE, ready
-- Writes:    reporter
-- Reply:     {counts, buckets, ages, ready, off_the_clock, kept}. Empty if another process is the reporter
-- Includes:  base, guests, jobs, metrics

local reporter = key('reporter')
if (call('GET', reporter) or args.process) ~= args.process then return end
if args.leave then
  call('DEL', reporter)
  return
end
call('SET', reporter, args.process, 'PXAT', after(rules.lease_seconds))
if not args.read then return end

local function age(since)
  return since and (now - tonumber(since)) / 1000 or 0
end

local oldest = call('ZRANGE', key('index', 'queued', 'all'), 0, 0)[1]
local ages = {queued = age(oldest and call('HGET', key('job', oldest), 'moved_at')), step = 0, stopping = 0}
local off_the_clock, kept = 0, 0
for _, id in ipairs(call('SMEMBERS', key('guests'))) do
  local guest = read_guest(id)
  ages.stopping = math.max(ages.stopping, age(guest.discarded_at))
  local job = guest.job and read_job(guest.job) or {}
  if job.kept and not job.outcome then
    kept = kept + 1
  elseif job.running_since then
    -- Measured by the job's own clock, because a job that waits for its turn has not stalled. Nor has a manual job
    -- that waits for its owner's next call.
    local is_idle = job.takes_calls == 'yes' and tonumber(job.open_calls or 0) == 0
    ages.step = math.max(ages.step, is_idle and 0 or seconds_run(job) - tonumber(job.progress_ms or 0) / 1000)
  elseif job.state == 'running' then
    off_the_clock = off_the_clock + 1
  end
end
return {
  counts = read_hash(key('metrics')) or {}, buckets = BUCKETS, ages = ages,
  ready = call('XLEN', key('ready')), off_the_clock = off_the_clock, kept = kept,
}
