-- Admission: gives slots to queued jobs, then brings the warm guests to their wanted number. It reads and writes
-- the keys of queue.lua and guests.lua.
--
-- Seldom:    admit
-- Includes:  base, ending, guests, jobs, metrics, needs, offers, queue, states

-- Limits the work of one call. The next sweep does what is left.
local BATCH = 32

local function is_yielding(instance)
  return call('EXISTS', key('yielding', instance.name)) == 1
end

-- Retires one warm guest at a time: its slot is free only once it is gone, and that one slot may be enough.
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
  local below = cap and '(' .. whole(cap * GUEST_WEIGHT) or '+inf'
  local first = call('ZRANGEBYSCORE', key('turns', image), '-inf', below, 'WITHSCORES', 'LIMIT', 0, 1)
  return first[1], first[2] and tonumber(first[2])
end

local function place(job, offer)
  local guest = read_guest(offer.warm) or new_guest(offer.instance, offer.image, job)
  if offer.warm then
    call('ZREM', spares(guest), guest.id)
    write_guest(guest, {job = job.id, owner = job.owner, was_warm = 1})
  end
  write_job(job, {guest = guest.id, instance = guest.instance})
  leave_owner_queue(job)
  call('SADD', key('holding', job.account), job.id)
  go_to_the_back(job.account)
  count('leases', guest.instance, offer.warm and 'warm' or 'cold')
  observe('queue_wait', job.moved_at)
  move(job, 'starting')
  need_worker(job)
end

-- Gives a new job a slot if there is one and nobody waits. Clients see the same as if it had joined its owner queue
-- and been served, which takes twice the commands. False if it must queue.
local function admit_at_once(job)
  if meta.paused or job.project or call('EXISTS', key('turns'), key('aside')) > 0 then return false end
  if rules.limits.guests_per_owner and is_at_owner_cap(job) then return false end
  local offer = best_offer(usable(offers(job.image), job.needs))
  if not offer then return false end
  job.moved_at = now
  emit(job, 'state', '{"state":"queued"}')
  place(job, offer)
  -- Another warm guest is due in place of the one that it took.
  if offer.warm then admission_due = true end
  return true
end

-- An owner whose turn has come for one image may spend it on a job of higher priority that has another, if that takes
-- nothing from other owners: it is the owner's turn there too, or the job fills the same slot of the same instance.
local function most_urgent(open, image, owner, offer)
  local entries, rank = queue_front(image, owner, 1)
  for _, other in ipairs(offer and rank > 1 and call('SMEMBERS', queued_images(owner)) or {}) do
    if other ~= image and open[other] then
      local front, other_rank = queue_front(other, owner, 1)
      local found = other_rank < rank and best_offer(usable(offers(other), ''))
      local is_same_slot = found and found.instance == offer.instance and found.free.image > 1
        and not (found.warm or offer.warm)
      if found and (is_same_slot or first_in_turn(other) == owner) then
        image, entries, rank = other, front, other_rank
      end
    end
  end
  return image, entries[1], PRIORITIES[rank]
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
  local best = best_offer(candidates)
  if not best and not unmet_anywhere(image, '') then
    make_room(candidates)
    open[image] = nil
    return admit_one(open)
  end
  local chosen, entry, priority = most_urgent(open, image, owner, best)
  if chosen ~= image then candidates = usable(offers(chosen), '') end
  local job = load_job(entry[2][2])
  if not job then
    drop_queue_entry(chosen, owner, priority, entry[1])
  elseif job.state == 'queued' then
    local offer = best_offer(usable(candidates, own_needs(job)))
    if offer then place(job, offer) else set_aside(job) end
  end
  return true
end

-- A job that was set aside goes back to its owner queue once it can use any slot. Until then it gets the first
-- slot that it can use, since its turn has already come.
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
      leave_owner_queue(job)
      join_owner_queue(job)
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
