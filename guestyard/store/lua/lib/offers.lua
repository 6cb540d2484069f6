-- Where a queued job could get a guest. An offer is one image of one instance, with the free slots that it has.
--
-- Includes:  base, guests, needs

-- Larger than any count of free slots, so that an offer with a warm guest always wins.
local WARM_BONUS = 2 ^ 36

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
    local warming = call('ZCARD', pool) > 0
    local warm = warming and call('ZRANGEBYSCORE', pool, '-inf', '(' .. whole(NOT_READY), 'LIMIT', 0, 1)[1]
    found[#found + 1] = {
      instance = instance, image = image, free = free, warm = free.least >= 0 and warm or nil, warming = warming,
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
    if offer.warm then rank = rank + WARM_BONUS end
    if rank > best_rank then best, best_rank = offer, rank end
  end
  return best
end

local function is_at_owner_cap(job)
  return call('SCARD', key('holding', job.account)) >= (rules.limits.guests_per_owner or math.huge)
end
