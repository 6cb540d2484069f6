-- What keeps a job from going on. It is worked out on each read, so it is never stale. Python turns each name
-- into a sentence.
--
-- Includes:  base, guests, needs, offers

local shortage_cache

-- 'no_worker', 'workers_full' if more jobs need a worker than the live ones have room for, or false.
local function worker_shortage()
  if shortage_cache ~= nil then return shortage_cache end
  local alive, places = live_workers(), 0
  local needed = call('XLEN', key('ready')) - call('ZCARD', key('passed'))
  for _, name in ipairs(alive) do
    if places >= needed then break end
    places = places + worker_load(name).max_jobs
  end
  shortage_cache = (#alive == 0 and 'no_worker') or (places < needed and 'workers_full')
  return shortage_cache
end

-- Why no instance offers this image. One that has not been surveyed yet gives 'instance'.
local function why_no_offer(name, needs)
  local found = {}
  each_offer(function(instance, image)
    if image.name ~= name or unmet(needs .. ' ' .. image_need(instance.name, name)) then return end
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
  if not (job.lane_entry or job.aside) then
    local first = job.project and call('LINDEX', key('project', job.project, job.owner), 0)
    return first and call('HEXISTS', key('job', first), 'kept') == 1 and 'kept_job' or 'project'
  end
  local lacks = unmet_anywhere(job.image, own_needs(job))
  if lacks then return 'no_able_worker', lacks end
  if is_at_owner_cap(job) then return 'owner_cap' end
  local candidates = usable(offers(job.image), own_needs(job))
  if #candidates == 0 then return why_no_offer(job.image, own_needs(job)) end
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

local function able_workers_are_full(needs)
  for _, name in ipairs(live_workers()) do
    local load = worker_load(name)
    if load.jobs < load.max_jobs and #lacking(load.abilities or '', needs) == 0 then return false end
  end
  return true
end

-- Nil if nothing is in the job's way, or if it waits for a person. With 'no_able_worker' comes what is lacking.
local function obstacle(job)
  if job.state == 'queued' then return queue_obstacle(job) end
  local is_unheld = job.ready_entry and (not job.token or has_silent_worker(job))
  if not (is_unheld or job.state == 'stopping') then return nil end
  if worker_shortage() == 'no_worker' then return 'no_worker' end
  local guest = read_guest(job.guest)
  local needs = is_unheld and attempt_needs(job) or guest and reach_need(guest) or ''
  if unmet(needs) then return 'no_able_worker', unmet(needs) end
  -- Stopping a guest takes a worker, but none of its places.
  if job.state == 'stopping' then return nil end
  if job.passed_at then return able_workers_are_full(needs) and 'workers_full' or nil end
  return worker_shortage() or (job.token and 'take_over') or nil
end
