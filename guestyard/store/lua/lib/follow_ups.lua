-- Work that a change of state leaves for any worker: a webhook to send, a release to publish. It is written by
-- the script that makes the change, so no process can die between the two.
--
-- follow-up:ID      hash: id, kind, lane, job, data (JSON), created_at, tries, token
-- follow-ups:LANE   sorted set of ids by due time. While a worker holds one, that is the end of its lease
-- follow-ups        set of the lanes in use. Each receiver has its own lane, so a dead one delays no other
--
-- Includes:  base, jobs, view

local function add_follow_up(id, kind, lane, job, data)
  write_hash(key('follow-up', id), {}, {
    id = id, kind = kind, lane = lane, job = job.id, data = cjson.encode(data), created_at = now, tries = 0,
  })
  call('ZADD', key('follow-ups', lane), whole(now), id)
  call('SADD', key('follow-ups'), lane)
  nudge('follow-ups')
end

local function drop_follow_up(follow_up)
  call('DEL', key('follow-up', follow_up.id))
  call('ZREM', key('follow-ups', follow_up.lane), follow_up.id)
  if call('EXISTS', key('follow-ups', follow_up.lane)) == 0 then call('SREM', key('follow-ups'), follow_up.lane) end
end

-- The webhook carries the job as it is now, so every try sends the same, even after the job has expired.
local function announce(job, what)
  local key_name = string.match(job.owner, '[^/]+')
  if not rules.webhooks[key_name] then return end
  local number = call('HGET', key('job', job.id), 'events')
  local data = {key = key_name, what = what, view = job_view(job)}
  add_follow_up(job.id .. '-' .. number, 'webhook', 'webhook:' .. key_name, job, data)
  -- So that deleting the job can find them.
  write_job(job, {announced = (job.announced or '') .. ' ' .. number})
end
