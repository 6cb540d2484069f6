-- How a job ends. `stop` decides the outcome and hands the guest to upkeep. `conclude` follows once the guest is gone.
-- Ending a job writes its keys in jobs.lua, queue.lua, guests.lua, follow_ups.lua and metrics.lua.
--
-- cancel:ID    set by anyone, to cancel the job
-- callers:ID   sorted set of the tool calls that wait on the job, by the time when each is presumed dead
--
-- Seldom:    stop
-- Includes:  base, calls, follow_ups, guests, jobs, metrics, queue, states, usage, view

local MAX_CRASHES = 5
local CANCELLED = 'The job was cancelled.'

local function job_keys(id)
  return {
    key('job', id), key('spec', id), key('events', id), key('transcript', id), key('inbox', id), key('cancel', id),
    key('live', id), key('calls', id),
  }
end

-- The record will be gone by then, so the timer carries what is needed to clear the indexes.
local function expiry_timer(job)
  return table.concat({'expire', job.id, job.state, job.chat or '', job.owner}, ':')
end

-- Of a finished job, this needs only what its expiry timer has. Its blobs are left to whoever reads `expired`.
local function remove_job(job)
  for _, scope in ipairs(scopes(job)) do
    call('ZREM', key('index', 'any', scope), job.id)
    call('ZREM', key('index', job.state, scope), job.id)
  end
  for _, name in ipairs(job_keys(job.id)) do delete_record(name) end
  call('ZADD', key('expired'), 0, 'job:' .. job.id)
end

-- `lost` says why the job's newest work is not in its files.
local function end_last_save(job, lost)
  local what = job.saved and 'Any work since the last save was lost. ' or 'Any files that the job made were lost. '
  write_job(job, {last_save = false, token = false, files_note = lost and what .. lost or nil})
end

-- The report was written when the cancel was asked for, and must not claim a stop that nobody has seen.
local function report_unconfirmed_cancel(job)
  local doubt = 'The cancel was not confirmed: when the job ended, its guest was not known to be off.'
  if job.started_at then doubt = doubt .. ' Its commands may have kept running.' end
  local is_plain = string.sub(job.report, 1, #CANCELLED) == CANCELLED
  local report = is_plain and doubt .. string.sub(job.report, #CANCELLED + 1) or job.report .. '\n\n' .. doubt
  write_job(job, {report = report})
end

local function conclude(job)
  if job.outcome == 'cancelled' and (job.guest_released or read_guest(job.guest)) then
    report_unconfirmed_cancel(job)
  end
  if job.last_save then end_last_save(job, 'No worker could save in time.') end
  if job.has_secrets then
    call('DEL', key('secrets', job.id))
    call('HINCRBY', key('meta'), 'secrets_deleted', 1)
  end
  write_job(job, {finished_at = now})
  count_usage(job)
  count('jobs_finished', job.outcome, job.reason)
  if job.outcome == 'cancelled' and job.state == 'stopping' then observe('cancel', job.moved_at) end
  move(job, job.outcome)
  leave_project(job)
  leave_slot(job)
  call('ZREM', key('timers'), 'abandon:' .. job.id)
  call('DEL', key('callers', job.id), key('output', job.id))
  local expiry = after(rules.retention.job_seconds)
  for _, name in ipairs(job_keys(job.id)) do call('PEXPIREAT', name, expiry) end
  if job.once_key then call('PEXPIREAT', key('once', job.once_key), job.once_while_live and 0 or expiry) end
  call('ZADD', key('timers'), expiry, expiry_timer(job))
end

local RELEASE_NOTES = {
  done = '',
  retried = 'Nothing is published yet, and the service keeps trying. ',
  failed = 'Nothing was published. ',
}

-- Asks for the job's release, while its guest is still stopping. The job's end then waits a little for the first
-- try, so that whoever reads the end gets the link. A cancelled job does not wait.
local function publish(job)
  if not rules.release_wait_seconds or is_being_forgotten(job.owner) then return end
  if not (job.project and job.started_at) then
    local why = job.project and 'The job did not run.' or 'The job named no project.'
    return write_job(job, {release_note = RELEASE_NOTES.failed .. why})
  end
  add_follow_up(job.id .. '-release', 'release', 'release:gitea', job, {view = job_view(job)})
  write_job(job, {
    release_note = RELEASE_NOTES.retried .. 'The first try is under way.',
    held_until = job.outcome ~= 'cancelled' and after(rules.release_wait_seconds),
  })
end

local function conclude_if_ready(job)
  if job.state ~= 'stopping' or read_guest(job.guest) or (job.last_save and job.token) then return end
  local hold_ms = tonumber(job.held_until or 0) - now
  if hold_ms <= 0 then return conclude(job) end
  write_job(job, {status = 'Publishing'})
  emit(job, 'status', cjson.encode({text = job.status}))
  set_deadline(job, hold_ms / 1000)
end

-- Notes for the report on what the job left unfinished, whatever its outcome.
local function loose_ends(job)
  local notes, unread = '', tonumber(job.messages or 0) - tonumber(job.messages_read or 0)
  if job.helping then notes = '\n\nA helper had not finished its task.' end
  if unread > 0 then
    local which = unread == 1 and 'message' or whole(unread) .. ' messages'
    notes = notes .. "\n\nThe job ended before the agent had read the owner's last " .. which .. '.'
  end
  return notes
end

-- Decides how the job ends. An outcome that it already has stands, and so does that of a kept job.
local function stop(job, state, reason, report, exit_code)
  if job.outcome then return end
  if not job.kept then write_job(job, {reason = reason, report = report .. loose_ends(job), exit_code = exit_code}) end
  write_job(job, {outcome = job.kept or state})
  leave_owner_queue(job)
  need_no_worker(job)
  answer_open_calls(job)
  -- The worker that destroys the guest first stops its commands, and saves what no attempt has.
  if job.started_at and not job.is_saved then write_job(job, {last_save = 1}) end
  if job.last_save and reason == 'guest_lost' then end_last_save(job, 'The guest was lost.') end
  publish(job)
  local guest = read_guest(job.guest)
  if not guest then return conclude(job) end
  move(job, 'stopping')
  set_deadline(job, rules.limits.stop_seconds)
  discard(guest)
end

-- Reads a job and obeys its cancel key, so that nothing moves a job on after the key is set.
local function load_job(id)
  local job = read_job(id)
  if job and not job.outcome and call('EXISTS', key('cancel', id)) == 1 then
    stop(job, 'cancelled', 'user', CANCELLED)
  end
  return job
end

local function cancel(job)
  call('SET', key('cancel', job.id), '1')
  load_job(job.id)
end

local function free_slot(guest)
  for _, ledger in ipairs(ledgers(guest)) do call('SREM', ledger, guest.id) end
  call('SREM', key('yielding', guest.instance), guest.id)
  call('ZREM', UPKEEP, guest.id)
  delete_record(key('guest', guest.id))
  local job = guest.job and read_job(guest.job)
  if job then conclude_if_ready(job) end
  admission_due = true
end

local function count_crash(job, reason, why)
  write_job(job, {crashes = tonumber(job.crashes or 0) + 1})
  if tonumber(job.crashes) >= MAX_CRASHES then
    stop(job, 'failed', reason, MAX_CRASHES .. ' attempts in a row ended without a step. The last: ' .. why)
  end
end

-- A job that has run nothing loses nothing with its guest, so it can queue for another.
local function requeue(job)
  need_no_worker(job)
  local guest = read_guest(job.guest)
  write_guest(guest, {job = false, owner = false})
  discard(guest)
  write_job(job, {guest = false, instance = false})
  leave_slot(job)
  move(job, 'queued')
  join_owner_queue(job)
end

local function lose_guest(job, why)
  if job.state ~= 'starting' then
    return stop(job, 'failed', 'guest_lost', 'The guest was lost: ' .. why)
  end
  -- After a reboot of the host every warm guest is dead, and that says nothing about the job.
  if not read_guest(job.guest).was_warm then count_crash(job, 'start_failed', why) end
  if not job.outcome then requeue(job) end
end

local function abandon(job)
  stop(job, 'cancelled', 'abandoned', 'The caller left and did not come back, so the job was cancelled.')
end
