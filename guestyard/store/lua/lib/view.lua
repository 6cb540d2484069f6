-- A job as it is sent to Python: the record, and what is derived from the queue and the ledger.

local function obstacle(job)
  if meta.paused then return 'paused' end
  if not job.lane_entry then return 'project' end
  if call('SCARD', key('holding', job.account)) >= (rules.limits.guests_per_owner or math.huge) then
    return 'owner_cap'
  end
  local candidates = offers(job.image)
  if #candidates == 0 then return 'instance' end
  if best_offer(candidates) then return 'turn' end
  if deployment_room() <= 0 then return 'deployment_cap' end
  for _, offer in ipairs(candidates) do
    if offer.free.image > 0 then return 'instance_cap' end
  end
  return 'image_cap'
end

-- An estimate: it assumes that the owners now waiting keep taking turns.
local function queue_position(job)
  local turns = key('turns', job.image)
  local own_ahead = call('ZRANK', key('index', 'queued', 'account:' .. job.account), job.id)
  local owners_ahead = call('ZRANK', turns, job.account) or 0
  local position = 1 + owners_ahead + own_ahead * math.max(call('ZCARD', turns), 1)
  return math.min(position, count_jobs('queued', 'all'))
end

function job_view(job)
  local view = {record = job, spec = call('HGET', key('spec', job.id), 'spec'), seconds = seconds_run(job)}
  local guest = read_guest(job.guest)
  if guest then view.guest = guest_view(guest) end
  if job.state == 'queued' then
    view.waiting_for, view.queue_position = obstacle(job), queue_position(job)
  end
  return view
end
