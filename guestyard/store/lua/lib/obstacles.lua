-- What keeps a job from going on. It is derived on each read, so it is never stale. jobs.py words each name.

local shortage_cache

-- 'no_worker', 'workers_full' if more jobs need a worker than the live ones have room for, or false.
local function worker_shortage()
  if shortage_cache ~= nil then return shortage_cache end
  -- No worker could renew while Redis was away.
  local since = now < tonumber(meta.calm_until or 0) and '-inf' or after(-rules.lease_seconds)
  local alive, places = call('ZRANGEBYSCORE', key('workers'), since, '+inf'), 0
  local needed = call('XLEN', key('ready'))
  for _, name in ipairs(alive) do
    if places >= needed then break end
    places = places + cjson.decode(call('HGET', key('worker-load'), name)).max_jobs
  end
  shortage_cache = (#alive == 0 and 'no_worker') or (places < needed and 'workers_full')
  return shortage_cache
end

-- Why no instance offers this image. One that has not been surveyed yet gives 'instance'.
local function why_no_offer(name)
  local found = {}
  each_offer(function(instance, image)
    if image.name ~= name then return end
    if call('SISMEMBER', key('drained'), instance.name) == 1 then
      found.drained = true
    else
      found[read_survey(instance.name) and 'instance_down' or 'instance'] = true
    end
  end)
  for _, why in ipairs({'instance', 'instance_down', 'drained'}) do
    if found[why] then return why end
  end
  return 'no_image'
end

local function queue_obstacle(job)
  if meta.paused then return 'paused' end
  if worker_shortage() == 'no_worker' then return 'no_worker' end
  if not job.lane_entry then return 'project' end
  if call('SCARD', key('holding', job.account)) >= (rules.limits.guests_per_owner or math.huge) then
    return 'owner_cap'
  end
  local candidates = offers(job.image)
  if #candidates == 0 then return why_no_offer(job.image) end
  -- Some slots are then held by jobs that wait for a worker, so a higher cap would not help.
  if worker_shortage() then return 'workers_full' end
  if best_offer(candidates) then return 'turn' end
  if deployment_room() <= 0 then return 'deployment_cap' end
  for _, offer in ipairs(candidates) do
    if offer.free.image > 0 then return 'instance_cap' end
  end
  return 'image_cap'
end

local function has_silent_worker(job)
  return now >= math.max(tonumber(job.renewed_at) + rules.lease_seconds * 1000, tonumber(meta.calm_until or 0))
end

-- Nil if nothing is in the job's way, or if it waits for a person.
local function obstacle(job)
  if job.state == 'queued' then return queue_obstacle(job) end
  -- Stopping a guest takes a worker, but none of its places.
  if job.state == 'stopping' then return worker_shortage() == 'no_worker' and 'no_worker' or nil end
  if not job.ready_entry then return nil end
  if not job.token then return worker_shortage() or nil end
  return has_silent_worker(job) and (worker_shortage() or 'take_over') or nil
end
