-- Fires due timers, notices cancel keys, forgets dead workers and runs admission. The work in one call is bounded.
--
-- Arguments: none
-- Reads:     cancel:ID, turns, ready
-- Writes:    meta, timers, aside, passed, workers, index:STATE:SCOPE, expired, guest:ID.
--            It queues, ends and deletes jobs
-- Reply:     empty
-- Includes:  admit, base, ending, guests, jobs, keeping, needs, obstacles, offers, queue, workers

local TIMERS, SCAN, MIN_GAP_MS = 200, 200, 100

local function is_moving_files(job)
  return service_time() < tonumber(job.moving_files_until or 0)
end

-- A job whose worker has died runs into its deadline through no fault of its own, or of its guest.
local function fail_as_late(job, reason, report)
  local note = obstacle(job) and ' It had lost its worker, and no other had taken it over.' or ''
  stop(job, 'failed', reason, report .. note)
end

local ON_DEADLINE = {
  confirming = function(job)
    if question_terms(job).on_silence == 'run' then
      write_job(job, {ran_unconfirmed = 1})
      return enqueue(job)
    end
    stop(job, 'cancelled', 'unconfirmed', 'Nobody confirmed the job in time. Nothing ran.')
  end,
  starting = function(job)
    if is_moving_files(job) then return set_deadline(job, rules.lease_seconds) end
    fail_as_late(job, 'start_failed', 'The guest was not ready within limits.start_seconds.')
  end,
  running = function(job)
    if seconds_left(job) > 0 then return run_clock(job) end
    if is_moving_files(job) then return set_deadline(job, rules.lease_seconds) end
    fail_as_late(job, 'time_limit', 'The job reached its time limit.')
  end,
  waiting = function(job)
    if job.kept and not job.hold then return end_keeping(job) end
    local why = job.hold and 'No admin released the job in time.' or "Nobody answered the agent's question in time."
    stop(job, 'failed', 'unanswered', why)
  end,
  stopping = function(job)
    local guest = read_guest(job.guest)
    if guest then write_guest(guest, {overdue = 1}) end
    conclude(job)
  end,
}

local function expire(id, rest)
  local state, chat, owner = string.match(rest, ':(%a+):(%x*):(.*)')
  remove_job({id = id, state = state, owner = owner, chat = chat ~= '' and chat or nil})
end

local function fire(timer)
  local kind, id, rest = string.match(timer, '(%a+):(%x+)(.*)')
  local job = load_job(id)
  -- Obeying a cancel key, or an earlier timer, may just have replaced this one.
  if tonumber(call('ZSCORE', key('timers'), timer) or now + 1) > now then return end
  call('ZREM', key('timers'), timer)
  if kind == 'expire' then return expire(id, rest) end
  if not job then return end
  local act = (kind == 'abandon' and abandon) or (kind == 'state' and ON_DEADLINE[job.state])
  -- A later version's timer is left for that version's processes.
  if act then act(job) else call('ZADD', key('timers'), after(1), timer) end
end

-- Each state has its own cursor, so a long queue does not delay the jobs that hold a guest.
local function notice_cancel_keys(state)
  local cursor = 'scan:' .. state
  local from = '(' .. (meta[cursor] or '0')
  local index = key('index', state, 'all')
  local ids = call('ZRANGEBYSCORE', index, from, '+inf', 'LIMIT', 0, SCAN)
  write_meta({[cursor] = #ids == SCAN and tonumber(call('ZSCORE', index, ids[SCAN]))})
  local names = {}
  for i, id in ipairs(ids) do names[i] = key('cancel', id) end
  if #ids > 0 and call('EXISTS', unpack(names)) > 0 then
    for _, id in ipairs(ids) do load_job(id) end
  end
end

-- Waits for limits.start_seconds first, because in a rolling upgrade old settings may be written after the new ones.
local function fail_jobs_without_an_image()
  if now < tonumber(meta.configured_at) + rules.limits.start_seconds * 1000 then return end
  local offered = {}
  each_offer(function(_, image) offered[image.name] = true end)
  for _, image in ipairs(call('SMEMBERS', key('turns'))) do
    local owner = not offered[image] and call('ZRANGE', key('turns', image), 0, 0)[1]
    for _, entry in ipairs(owner and queue_front(image, owner, BATCH) or {}) do
      stop(read_job(entry[2][2]), 'failed', 'start_failed', 'No instance has the image ' .. image .. ' any more.')
    end
  end
end

local function fail_if_nobody_came(job, since, lacks)
  if now < since + rules.limits.start_seconds * 1000 then return false end
  local report = 'No worker that can run this job came within limits.start_seconds. The workers lack: '
  stop(job, 'failed', job.started_at and 'crashed' or 'start_failed', report .. table.concat(lacks, ', ') .. '.')
  return true
end

-- The time counts only while there are workers, and none of them can run the job.
local function tend_jobs_that_no_worker_can_run()
  for _, id in ipairs(call('ZRANGE', key('passed'), 0, -1)) do
    local job = read_job(id)
    local lacks = unmet(attempt_needs(job))
    if not lacks then
      write_job(job, {passed_at = now})
    elseif job.state == 'starting' then
      requeue(job)
    elseif job.state == 'waiting' then
      park(job)
    else
      fail_if_nobody_came(job, tonumber(job.passed_at), lacks)
    end
  end
  for _, group in ipairs(call('ZRANGE', key('aside'), 0, -1)) do
    local lacks = unmet_anywhere(string.match(group, '(%S+) (.*)'))
    if not lacks then call('ZADD', key('aside'), whole(now), group) end
    local met_at = tonumber(call('ZSCORE', key('aside'), group))
    for _, id in ipairs(lacks and call('ZRANGE', key('aside', group), 0, BATCH - 1) or {}) do
      local job = read_job(id)
      if not fail_if_nobody_came(job, math.max(met_at, tonumber(job.aside_at)), lacks) then break end
    end
  end
end

local function forget_dead_workers()
  local long_ago = after(-2 * rules.lease_seconds)
  for _, name in ipairs(call('ZRANGEBYSCORE', key('workers'), '-inf', long_ago, 'LIMIT', 0, 10)) do
    if #call('XPENDING', key('ready'), GROUP, '-', '+', 1, name) == 0 then forget_worker(name) end
  end
end

if math.abs(now - tonumber(meta.swept_at or 0)) < MIN_GAP_MS then return end
local is_recovering = recovering()
-- This must be the first write: a full Redis refuses it, and the sweep is then sent again with `redis_is_full`.
write_meta({swept_at = now})
if not is_recovering then
  local due = call('ZRANGEBYSCORE', key('timers'), '-inf', whole(now), 'LIMIT', 0, TIMERS)
  for _, timer in ipairs(due) do fire(timer) end
  forget_dead_workers()
  fail_jobs_without_an_image()
  tend_jobs_that_no_worker_can_run()
end
for _, state in ipairs(LIVE) do
  if state ~= 'stopping' then notice_cancel_keys(state) end
end
admission_due = true
