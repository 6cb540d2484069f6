-- Begins or ends the last save of a job that was stopped from outside.
--
-- Arguments: id
--            token   that of the keeper who is about to destroy the job's guest
--            begin?  begin the save. Without it, the save ends
--            lost?   at the end: why the work could not be saved
--            saved?  at the end: JSON, the save that was recorded
-- Reads:     guest:ID
-- Writes:    job:ID. It concludes the job if its guest is gone
-- Reply:     {job} when the save begins. Empty when it ends, or if none is wanted.
--            {behind} if that save must be recorded again first
-- Refusals:  lease_lost
-- Includes:  base, ending, guests, jobs

local job = read_job(args.id)
if not (job and job.last_save) then return end

if args.begin then
  local guest = read_guest(job.guest)
  if not guest or guest.keeper ~= args.token then return refuse('lease_lost') end
  write_job(job, {token = args.token})
  return {show = job.id}
end

if job.token ~= args.token then return refuse('lease_lost') end
if args.saved and args.saved ~= job.saved then return {behind = true} end
end_last_save(job, args.lost)
conclude_if_ready(job)
