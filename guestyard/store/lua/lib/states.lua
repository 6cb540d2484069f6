-- Moves a job to another state, and tells its indexes, its event stream and its owner's webhook.
--
-- Includes:  base, follow_ups, jobs

local UNSTARTED = {confirming = true, queued = true}

-- Added to a job's number in its account's index, which so has the order in which the jobs will start.
local HEAD_START = {high = -2 ^ 48, low = 2 ^ 48}

local function move(job, state)
  for _, scope in ipairs(scopes(job)) do
    if job.state then
      call('ZREM', key('index', job.state, scope), job.id)
    else
      call('ZADD', key('index', 'any', scope), job.number, job.id)
    end
    call('ZADD', key('index', state, scope), job.number, job.id)
  end
  local account = 'account:' .. job.account
  if UNSTARTED[job.state] then call('ZREM', key('index', job.state, account), job.id) end
  if UNSTARTED[state] then
    call('ZADD', key('index', state, account), whole(job.number + (HEAD_START[job.priority] or 0)), job.id)
  end
  if job.state then stop_clock(job) end
  write_job(job, {
    state = state, moved_at = now,
    status = false, question = false, question_id = false, asked_at = false, seen = false,
  })
  local event = {state = state}
  if FINAL[state] then event.reason, event.report = job.reason, job.report end
  emit(job, 'state', cjson.encode(event))
  if FINAL[state] then announce(job, state) end
end

local function open_question(job, state, question, seconds)
  move(job, state)
  write_job(job, {question_id = question.id, question = question.json, asked_at = now})
  set_deadline(job, seconds)
  local with_terms = string.sub(question.json, 1, -2) .. ',' .. string.sub(cjson.encode(question_terms(job)), 2)
  emit(job, 'question', '{"question":' .. with_terms .. '}')
  announce(job, 'question')
end
