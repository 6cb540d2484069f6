-- How a try at a follow-up ends.
--
-- Includes:  base, ending, follow_ups, jobs, metrics

local function overdue(follow_up, seconds)
  return now + seconds * 1000 > tonumber(follow_up.created_at) + rules.limits.follow_up_seconds * 1000
end

-- `result` is done, retried or failed. `note` is the cause of a failure, or a remark on a success.
local function end_try(follow_up, result, note, url)
  count('follow_ups', follow_up.kind, result)
  if result ~= 'retried' then drop_follow_up(follow_up) end
  local job = follow_up.kind == 'release' and read_job(follow_up.job)
  if not job then return end
  write_job(job, {
    release_url = url or false, release_note = note and RELEASE_NOTES[result] .. note or false, held_until = false,
  })
  conclude_if_ready(job)
end
