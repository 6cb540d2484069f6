-- Begins or ends the last save of a job that was stopped from outside. Its token is that of the guest's chore.

local job = read_job(args.id)
if not (job and job.last_save) then return end

if args.begin then
  local guest = read_guest(job.guest)
  if not guest or guest.keeper ~= args.token then return refuse('lease_lost') end
  write_job(job, {token = args.token})
  return {show = job.id}
end

if job.token ~= args.token then return refuse('lease_lost') end
end_last_save(job, args.lost)
conclude_if_ready(job)
