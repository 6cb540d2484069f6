-- A job's record, events, clock and deadline.
--
-- job:ID              hash: the state and all that changes
-- spec:ID             hash: `spec` and `calls`, as JSON
-- events:ID           stream, and the pub/sub channel of the same name. See also quotes.lua and output.lua
-- index:STATE:SCOPE   sorted set of jobs by number. STATE may be `any`; SCOPE is all, owner:NAME or chat:HASH,
--                     and until a job starts also account:NAME, the owner whose limits it counts against
-- timers              sorted set by due time: state:ID, abandon:ID, expire:ID:STATE:CHAT:OWNER
--
-- Includes:  base

local FINAL = {done = true, failed = true, cancelled = true}
local LIVE = {'confirming', 'queued', 'starting', 'running', 'waiting', 'stopping'}

local function read_job(id)
  return read_record(key('job', id))
end

local function write_job(job, fields)
  write_record(key('job', job.id), job, fields)
end

local function scopes(job)
  return {'all', 'owner:' .. job.owner, job.chat and 'chat:' .. job.chat or nil}
end

local function count_jobs(state, scope)
  return call('ZCARD', key('index', state, scope))
end

-- `body` is a JSON object with at least one field. It is spliced in unparsed, so its values stay exact.
-- The stream keeps `stored` in its place, if that is given. Returns the event's id and its size.
local function emit(job, kind, body, stored)
  local id = whole(call('HINCRBY', key('job', job.id), 'events', '1'))
  local head = string.format('{"type":"%s","id":%s,"job_id":"%s","at":%.3f,', kind, id, job.id, now / 1000)
  local event = head .. string.sub(body, 2)
  call('XADD', key('events', job.id), id .. '-0', 'json', stored and head .. string.sub(stored, 2) or event)
  call('PUBLISH', key('events', job.id), event)
  return id, #event
end

-- A job has one deadline, which belongs to its state.
local function set_deadline(job, seconds)
  call('ZADD', key('timers'), after(seconds), 'state:' .. job.id)
end

local function seconds_run(job)
  local running = job.running_since and math.max(service_time() - tonumber(job.running_since), 0) or 0
  return (tonumber(job.ran_ms or 0) + running) / 1000
end

local function seconds_left(job)
  return tonumber(job.limit_ms) / 1000 - seconds_run(job)
end

local function stop_clock(job)
  call('ZREM', key('timers'), 'state:' .. job.id)
  if job.running_since then write_job(job, {ran_ms = seconds_run(job) * 1000, running_since = false}) end
end

-- Only an attempt starts the clock, so an answered job spends nothing while it waits for a worker.
local function run_clock(job)
  write_job(job, {started_at = job.started_at or now, running_since = job.running_since or service_time()})
  -- The worker enforces the limit and writes the report. This deadline is for when it cannot.
  set_deadline(job, seconds_left(job) + rules.lease_seconds)
end

-- When the open question ends unanswered, and what then happens to the job.
local function question_terms(job)
  local due = call('ZSCORE', key('timers'), 'state:' .. job.id)
  local unconfirmed = job.confirm == 'if_watched' and 'run' or 'cancel'
  local on_silence = job.state == 'confirming' and unconfirmed or job.kept and 'end' or 'fail'
  return {deadline = due and tonumber(due) / 1000 or nil, on_silence = on_silence}
end
