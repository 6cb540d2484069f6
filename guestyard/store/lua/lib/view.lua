-- A job as it is sent to Python: its record and spec, and what is worked out from the queues and the guests.
--
-- Includes:  base, guests, jobs, obstacles

-- The position is an estimate: it assumes that the owners now waiting keep taking turns.
local function queue_position(job)
  local turns = key('turns', job.image)
  local own_ahead = call('ZRANK', key('index', 'queued', 'account:' .. job.account), job.id)
  local owners_ahead = call('ZRANK', turns, job.account) or 0
  local position = 1 + owners_ahead + own_ahead * math.max(call('ZCARD', turns), 1)
  return math.min(position, count_jobs('queued', 'all'))
end

local function job_view(job)
  local view = {record = job, spec = call('HGET', key('spec', job.id), 'spec'), seconds = seconds_run(job)}
  local guest = read_guest(job.guest)
  if guest then view.guest = guest_view(guest) end
  if job.question then view.question_terms = question_terms(job) end
  view.obstacle, view.lacking = obstacle(job)
  if job.state == 'queued' then view.queue_position = queue_position(job) end
  return view
end
