-- Gives a worker the jobs that others could not run, and those whose worker has been silent for a lease.
-- The silent worker's token is revoked in the same step.
--
-- Arguments: worker, abilities  the worker's name, and what it can do
--            count              the most jobs to take
--            cursor             where the last search of `ready` stopped
-- Writes:    ready, passed, job:ID, guest:ID, metrics. It ends a job that has crashed too often
-- Reply:     {cursor, claimed}. `claimed` is the jobs' entries in `ready`
-- Includes:  base, ending, metrics, needs, queue

local claimed = {}
for _, id in ipairs(call('ZRANGE', key('passed'), 0, -1)) do
  local job = #claimed < args.count and load_job(id)
  if job and job.passed_at and #lacking(args.abilities, attempt_needs(job)) == 0 then
    leave_passed(job)
    call('XCLAIM', key('ready'), GROUP, args.worker, 0, job.ready_entry, 'FORCE', 'JUSTID')
    claimed[#claimed + 1] = job.ready_entry
  end
end
if recovering() or #claimed == args.count then return {cursor = args.cursor, claimed = claimed} end

local idle = whole(rules.lease_seconds * 1000)
local found = call('XAUTOCLAIM', key('ready'), GROUP, args.worker, idle, args.cursor, 'COUNT', args.count - #claimed)
for _, row in ipairs(found[2]) do
  local job = load_job(row[2][2])
  if job and job.token then
    observe('takeover', job.renewed_at)
    revoke_token(job)
    -- The attempt of a waiting job only served visitors.
    if job.state ~= 'waiting' then count_crash(job, 'crashed', 'its worker went silent.') end
  end
  claimed[#claimed + 1] = row[1]
end
return {cursor = found[1], claimed = claimed}
