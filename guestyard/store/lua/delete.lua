-- Deletes a finished job, as its expiry would. Its webhooks and its release go too, if they are still waiting.
--
-- Arguments: id
-- Writes:    job:ID and its other keys, index:STATE:SCOPE, once:HASH, timers, expired, follow-up:ID, usage:OWNER, meta
-- Reply:     empty
-- Refusals:  not_found, still_live
-- Includes:  base, ending, follow_ups, jobs, usage

local job = read_job(args.id)
if not job then return refuse('not_found') end
if not FINAL[job.state] then return refuse('still_live', job.state) end

note_owner(job.owner)
count_usage(job)
-- A job that an earlier version stored has no `announced`. Its last webhook has the number of its last event.
for name in string.gmatch('release ' .. (job.announced or job.events or ''), '%S+') do
  local id = job.id .. '-' .. name
  local lane = call('HGET', key('follow-up', id), 'lane')
  if lane then drop_follow_up({id = id, lane = lane}) end
end
-- The idempotency key may have passed to a later job.
local once = job.once_key and key('once', job.once_key)
if once and string.match(call('GET', once) or '', '%x+') == job.id then call('DEL', once) end
call('ZREM', key('timers'), expiry_timer(job))
remove_job(job)
-- Its text may have held one.
call('HINCRBY', key('meta'), 'secrets_deleted', 1)
