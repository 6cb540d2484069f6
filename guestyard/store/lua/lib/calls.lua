-- Calls that a job's owner makes in its guest. Each is stored before a worker hears of it, and answered once.
--
-- calls:ID           hash: under CALL the fingerprint of its request, and under CALL:answer its answer, as JSON
-- open-calls:ID      list of the calls that have no answer yet
-- call:ID:CALL       hash of an open call: request (JSON), size, taken, stop, and for live output `wanted` and `live`
-- events:ID-CALL     pub/sub channel that wakes whoever waits for the call, with its answer if it has one
-- job:ID             calls: how many it has had. open_calls, open_call_bytes: how many are open, and their size.
--                    call_bytes: what the worker has recorded of all of them. takes_calls: see manual.lua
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

local function wake_caller(job, id, answer)
  call('PUBLISH', key('events', job.id .. '-' .. id), answer or '')
end

-- A job with no worker needs no nudge: its next attempt starts by taking the open calls.
-- `handed` is one call as take_calls.lua would give it, which saves the worker from asking.
local function nudge_for_calls(job, handed)
  if job.token then nudge('calls:' .. job.token .. ':' .. (handed and cjson.encode(handed) or '')) end
end

-- The first answer stands.
local function answer_call(job, id, json)
  local earlier = answer_of(job, id)
  if not earlier then call('HSET', key('calls', job.id), id .. ':answer', json) end
  if call('LREM', key('open-calls', job.id), 1, id) == 1 then
    local size = tonumber(call('HGET', call_key(job, id), 'size'))
    write_job(job, {open_calls = tonumber(job.open_calls) - 1, open_call_bytes = tonumber(job.open_call_bytes) - size})
    call('DEL', call_key(job, id))
  end
  wake_caller(job, id, earlier or json)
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
