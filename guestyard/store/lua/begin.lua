-- Starts attempts at the jobs whose entries in `ready` are this worker's. A job that it cannot run is left for another.
-- A worker sends this right behind its wait for new entries, so it names a range and not the entries themselves.
--
-- Arguments: worker, abilities  the worker's name, and what it can do
--            first, last        the range of entries
--            count              the most attempts to start
--            secret             an attempt's token is this, followed by its entry
-- Writes:    job:ID, guest:ID, timers, ready, passed
-- Reply:     {begun: [{entry, job}], seen}. `seen` is the entries that it has dealt with, in order
-- Includes:  base, guests, jobs, needs, queue, view, workers

-- The range may also hold entries that the worker has claimed, and begun already.
local MOST_PASSED_OVER = 100

local function begin(entry)
  local job, token = ready_job(entry), args.secret .. entry
  if not job then drop_ready_entry(entry) end
  if not job or job.ready_entry ~= entry then return end
  -- It has this token if this is a retry of a call whose reply was lost.
  if job.token then return job.token == token and job end
  if #lacking(args.abilities, attempt_needs(job)) > 0 then return pass_on(job) end
  local attempts = tonumber(job.attempts or 0) + 1
  write_job(job, {token = token, attempts = attempts, writes = 0, stays = false, renewed_at = now})
  write_guest(read_guest(job.guest), {keeper = token})
  -- The time to start counts from here, because the wait for a free worker is not the guest's fault.
  if job.state == 'starting' then set_deadline(job, rules.limits.start_seconds) else start_work(job) end
  return job
end

local begun, seen = {}, {}
local pending = call('XPENDING', key('ready'), GROUP, args.first, args.last, args.count + MOST_PASSED_OVER, args.worker)
for _, row in ipairs(pending) do
  if #begun == args.count then break end
  local job = begin(row[1])
  if job then begun[#begun + 1] = {entry = row[1], job = job_view(job)} end
  seen[#seen + 1] = row[1]
end
return {begun = begun, seen = seen}
