-- Calls that a job's owner makes in its guest. Each is stored before a worker hears of it, and answered once.
--
-- calls:ID           hash: under CALL the fingerprint of its request, and under CALL:answer its answer, as JSON
-- open-calls:ID      list of the calls that have no answer yet
-- call:ID:CALL       hash of an open call: request (JSON), taken, stop, and for live output `wanted` and `live`
-- events:call:CALL   pub/sub channel that wakes whoever waits for the call
-- job:ID             calls: how many it has had. open_calls: how many of them are open
--
-- Includes:  base, jobs

local function call_key(job, id)
  return key('call', job.id, id)
end

local function open_calls(job)
  local ids = {}
  for i = 1, tonumber(job.open_calls or 0) do ids[i] = call('LINDEX', key('open-calls', job.id), i - 1) end
  return ids
end

local function answer_of(job, id)
  return call('HGET', key('calls', job.id), id .. ':answer')
end

local function wake_caller(job, id)
  call('PUBLISH', key('events', 'call', id), '{"type":"call","job_id":"' .. job.id .. '"}')
end

-- A job with no worker needs no nudge: its next attempt starts by taking the open calls.
local function nudge_for_calls(job)
  if job.token then nudge('calls:' .. job.token) end
end

-- The first answer stands.
local function answer_call(job, id, json)
  if not answer_of(job, id) then call('HSET', key('calls', job.id), id .. ':answer', json) end
  if call('LREM', key('open-calls', job.id), 1, id) == 1 then
    write_job(job, {open_calls = tonumber(job.open_calls) - 1})
    call('DEL', call_key(job, id))
  end
  wake_caller(job, id)
end

local function answer_without_a_worker(job, id, status, output, problem)
  answer_call(job, id, cjson.encode({call_id = id, status = status, output = output, problem = problem}))
end

-- The job has its outcome, so no worker will answer them.
local function answer_open_calls(job)
  local ended = 'The job ended (' .. job.reason .. ') '
  for _, id in ipairs(open_calls(job)) do
    if call('HEXISTS', call_key(job, id), 'taken') == 1 then
      local status = job.outcome == 'cancelled' and 'cancelled' or 'interrupted'
      local output = ended .. 'during this call, which may have run in part or in full.'
      answer_without_a_worker(job, id, status, output, 'job_ended')
    else
      answer_without_a_worker(job, id, 'cancelled', ended .. 'before this call began. Nothing ran.', 'job_ended')
    end
  end
end
