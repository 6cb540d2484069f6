-- Takes over jobs whose worker has been silent for a lease. Its token dies in the same step.

if recovering() then return {cursor = args.cursor} end

local idle = whole(rules.lease_seconds * 1000)
local found = call('XAUTOCLAIM', key('ready'), GROUP, args.worker, idle, args.cursor, 'COUNT', args.count)
local claimed = {}
for _, row in ipairs(found[2]) do
  local job = load_job(row[2][2])
  if job and job.token then
    observe('takeover', job.renewed_at)
    revoke_token(job)
    count_crash(job, 'crashed', 'its worker went silent.')
  end
  claimed[#claimed + 1] = {entry = row[1], job_id = row[2][2]}
end
return {cursor = found[1], claimed = claimed}
