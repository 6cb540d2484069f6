-- Admission: gives slots to queued jobs, then brings the warm guests to their wanted number.

-- Bounds one call's work. The next sweep carries on.
local BATCH = 32

local function each_offer(visit)
  for _, instance in ipairs(rules.instances) do
    for _, image in ipairs(instance.images) do visit(instance, image) end
  end
end

-- The usable instances that have an image, each with its room and its oldest warm guest.
local function offers(name)
  local found = {}
  each_offer(function(instance, image)
    local free = image.name == name and room(instance, image)
    if not free then return end
    local pool = key('spare', instance.name, name)
    local warm = call('ZRANGEBYSCORE', pool, '-inf', '(' .. whole(NOT_READY), 'LIMIT', 0, 1)[1]
    found[#found + 1] = {
      instance = instance, image = image, free = free,
      warm = free.least >= 0 and warm or nil, warming = call('ZCARD', pool) > 0,
    }
  end)
  return found
end

-- The offers on which a live worker could run a job with these needs.
local function usable(candidates, needs)
  local found = {}
  for _, offer in ipairs(candidates) do
    if not unmet(needs .. ' ' .. image_need(offer.instance.name, offer.image.name)) then found[#found + 1] = offer end
  end
  return found
end

local function best_offer(candidates)
  local best, best_rank = nil, 0
  for _, offer in ipairs(candidates) do
    -- The instance's own room breaks ties when a shared cap is the tightest.
    local rank = offer.free.least > 0 and math.min(offer.free.instance, offer.free.image) or 0
    if offer.warm then rank = rank + TURNS end
    if rank > best_rank then best, best_rank = offer, rank end
  end
  return best
end

local function is_yielding(instance)
  return call('EXISTS', key('yielding', instance.name)) == 1
end

-- One at a time, because a slot is free only when its guest is gone, and one may be enough.
local function retire(instance, id)
  if is_yielding(instance) then return end
  call('SADD', key('yielding', instance.name), id)
  discard(read_guest(id))
end

local function give_way(instances, wanted_image)
  for _, instance in ipairs(instances) do
    if is_yielding(instance) then return true end
    for _, image in ipairs(instance.images) do
      local id = image.name ~= wanted_image and call('ZRANGE', key('spare', instance.name, image.name), -1, -1)[1]
      if id then
        retire(instance, id)
        return true
      end
    end
  end
end

local function make_room(candidates)
  for _, offer in ipairs(candidates) do
    local instances = offer.free.instance > 0 and rules.instances or {offer.instance}
    if offer.free.image > 0 and not offer.warming and give_way(instances, offer.image.name) then return end
  end
end

local function first_in_turn(image)
  local cap = rules.limits.guests_per_owner
  local below = cap and '(' .. whole(cap * TURNS) or '+inf'
  local first = call('ZRANGEBYSCORE', key('turns', image), '-inf', below, 'WITHSCORES', 'LIMIT', 0, 1)
  return first[1], first[2] and tonumber(first[2])
end

local function place(job, offer)
  local guest = offer.warm and read_guest(offer.warm) or new_guest(offer.instance, offer.image)
  call('ZREM', spares(guest), guest.id)
  write_guest(guest, {job = job.id, owner = job.owner, was_warm = offer.warm and 1})
  write_job(job, {guest = guest.id, instance = guest.instance})
  leave_lane(job)
  call('SADD', key('holding', job.account), job.id)
  go_to_the_back(job.account)
  count('leases', guest.instance, offer.warm and 'warm' or 'cold')
  observe('queue_wait', job.moved_at)
  move(job, 'starting')
  need_worker(job)
end

-- Serves the owner whose turn it is, among the images in `open`. False when nobody can be served.
local function admit_one(open)
  local image, owner, lowest
  for name in pairs(open) do
    local first, score = first_in_turn(name)
    if first and (not lowest or score < lowest) then image, owner, lowest = name, first, score end
  end
  if not image then return false end
  local candidates = usable(offers(image), '')
  if not best_offer(candidates) and not unmet_anywhere(image, '') then
    make_room(candidates)
    open[image] = nil
    return admit_one(open)
  end
  local entry = call('XRANGE', key('lane', image, owner), '-', '+', 'COUNT', 1)[1]
  local job = load_job(entry[2][2])
  if not job then
    drop_lane_entry(image, owner, entry[1])
  elseif job.state == 'queued' then
    local offer = best_offer(usable(candidates, own_needs(job)))
    if offer then place(job, offer) else set_aside(job) end
  end
  return true
end

local function is_at_owner_cap(job)
  return call('SCARD', key('holding', job.account)) >= (rules.limits.guests_per_owner or math.huge)
end

-- Jobs go back to their lanes once they can use any slot. Until then they get the first slot that they can use,
-- since they have had their turn.
local function admit_from_aside(group)
  local image, needs = string.match(group, '(%S+) (.*)')
  if unmet_anywhere(image, needs) then return end
  for _, id in ipairs(call('ZRANGE', key('aside', group), 0, BATCH - 1)) do
    local all = usable(offers(image), '')
    local candidates = usable(all, needs)
    local offer = best_offer(candidates)
    if #candidates < #all and not offer then return make_room(candidates) end
    local job = load_job(id)
    if not job then
      drop_from_aside(group, id)
    elseif job.aside and (#candidates == #all or is_at_owner_cap(job)) then
      leave_lane(job)
      join_lane(job)
    elseif job.aside and guests_made < BATCH then
      place(job, offer)
    end
  end
end

local function tend_warm(instance, image)
  local pool = key('spare', instance.name, image.name)
  local spare = call('ZCARD', pool)
  if spare == 0 and image.warm == 0 then return end
  local free = room(instance, image)
  if not free then return end
  local stale = call('ZRANGEBYSCORE', pool, '-inf', after(-image.warm_seconds), 'LIMIT', 0, 1)[1]
  if stale or spare > image.warm or (spare > 0 and free.least < 0) then
    retire(instance, stale or call('ZRANGE', pool, -1, -1)[1])
  elseif spare < image.warm and not free.resting and not unmet(image_need(instance.name, image.name)) then
    for _ = 1, math.min(image.warm - spare, free.least, BATCH - guests_made) do
      local guest = new_guest(instance, image)
      call('ZADD', pool, whole(NOT_READY), guest.id)
      hand_to_upkeep(guest)
    end
  end
end

local function admit()
  local open = {}
  if not meta.paused then
    for _, group in ipairs(call('ZRANGE', key('aside'), 0, -1)) do admit_from_aside(group) end
    each_offer(function(_, image) open[image.name] = true end)
  end
  for _ = 1, BATCH do
    -- Warm guests get only the room that no queued job can use.
    if not admit_one(open) then return each_offer(tend_warm) end
  end
end
