-- Opens a manual job to its owner's calls, once its setup is over. Or closes it, which cancels the open ones.
--
-- Arguments: id, token
--            close?
-- Writes:    job:ID, events:ID
-- Reply:     {open, idle_seconds}. `open` counts the calls that have no answer
-- Refusals:  lease_lost
-- Includes:  base, calls, jobs, visits, workers

local job = held_job(args.id, args.token)
if not job then return refuse('lease_lost') end

if not (job.takes_calls or args.close) then
  -- Its owner has been waiting for this, however long the setup took.
  note_use(job)
  emit(job, 'ready', cjson.encode({idle_seconds = rules.limits.idle_seconds}))
end
write_job(job, {takes_calls = args.close and 'no more' or 'yes'})
local open = tonumber(job.open_calls or 0)
if open > 0 then nudge_for_calls(job) end
return {open = open, idle_seconds = rules.limits.idle_seconds}
