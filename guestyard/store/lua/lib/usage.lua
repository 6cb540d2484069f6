-- What each owner has used. It outlives the jobs, so that neither their expiry nor their deletion hides it.
--
-- usage:OWNER   hash: the sums of `used_by` over the owner's finished jobs. Each of those has the field `counted`
-- owners        sorted set, by name, of all who have submitted a job or an upload
--
-- Includes:  base, jobs

local function note_owner(owner)
  call('ZADD', key('owners'), 0, owner)
end

-- While their data is being removed, an owner gets no new job and no release.
local function is_being_forgotten(owner)
  return now < tonumber(meta['forgetting:' .. owner] or 0)
end

local function used_by(job)
  local guest_ms = job.started_at and math.max(tonumber(job.finished_at or now) - tonumber(job.started_at), 0)
  return {
    jobs = '1', guest_ms = guest_ms and whole(guest_ms), cost = job.cost,
    prompt_tokens = job.prompt_tokens, completion_tokens = job.completion_tokens, total_tokens = job.total_tokens,
  }
end

local function charge(owner, amounts)
  for field, amount in pairs(amounts) do call('HINCRBYFLOAT', key('usage', owner), field, amount) end
end

-- Adds a finished job to its owner's sums, once.
local function count_usage(job)
  if job.counted then return end
  write_job(job, {counted = 1})
  charge(job.owner, used_by(job))
end
