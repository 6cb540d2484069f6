-- Which workers can run a job or do a guest's upkeep. Needs and abilities are words with spaces between them,
-- which needs.py describes.
--
-- Includes:  base, guests

local LOCAL_PROVIDERS = {sandbox = true, qemu = true}

local function has(words, word)
  return string.find(' ' .. words .. ' ', ' ' .. word .. ' ', 1, true) ~= nil
end

-- Abilities are long, and Lua hashes each string that it makes.
local padded_cache = {}

local function lacking(abilities, needs)
  padded_cache[abilities] = padded_cache[abilities] or ' ' .. abilities .. ' '
  local padded, found = padded_cache[abilities], {}
  for need in string.gmatch(needs, '%S+') do
    if not string.find(padded, ' ' .. need .. ' ', 1, true) then found[#found + 1] = need end
  end
  return found
end

local live_names, loads = nil, {}

local function live_workers()
  -- No worker could renew while Redis was away.
  local since = now < tonumber(meta.calm_until or 0) and '-inf' or after(-rules.lease_seconds)
  live_names = live_names or call('ZRANGEBYSCORE', key('workers'), since, '+inf')
  return live_names
end

local function worker_load(name)
  loads[name] = loads[name] or cjson.decode(call('HGET', key('worker-load'), name))
  return loads[name]
end

local unmet_cache = {}

-- The needs that the best-suited live worker lacks. False if one lacks nothing, or none is alive: a job must then
-- reach the ready stream, whose length is what starts a worker in a deployment that scales from zero.
local function unmet(needs)
  if unmet_cache[needs] ~= nil then return unmet_cache[needs] end
  local fewest = false
  for _, name in ipairs(live_workers()) do
    local lacks = lacking(worker_load(name).abilities or '', needs)
    if not fewest or #lacks < #fewest then fewest = lacks end
    if #fewest == 0 then break end
  end
  unmet_cache[needs] = fewest and #fewest > 0 and fewest
  return unmet_cache[needs]
end

local function own_needs(job)
  if not job.needs then
    -- A job that was stored in format 1 has no such field.
    local model = cjson.decode(call('HGET', key('spec', job.id), 'spec')).model
    job.needs = type(model) == 'string' and 'model:' .. model or ''
  end
  return job.needs
end

local function image_need(instance, image)
  return 'image:' .. instance .. '/' .. image
end

local function is_in_rules(instance_name, image_name)
  for _, instance in ipairs(rules.instances) do
    for _, image in ipairs(instance.name == instance_name and instance.images or {}) do
      if not image_name or image.name == image_name then return true end
    end
  end
  return false
end

-- What a worker needs to pause, save or destroy a guest. Any worker can do that for a local instance that is in
-- nobody's settings any more, because it takes no settings to reach local guests.
local function reach_need(guest)
  local need = 'instance:' .. guest.instance
  local has_left = not is_in_rules(guest.instance) and (#live_workers() == 0 or unmet(need))
  return has_left and LOCAL_PROVIDERS[guest.provider] and '' or need
end

local function upkeep_need(guest)
  if guest.wanted == 'on' then return image_need(guest.instance, guest.image) end
  if guest.wanted == 'off' or guest.wanted == 'paused' then return reach_need(guest) end
  -- A later version has asked for something that this one does not know.
  return 'upkeep:' .. guest.wanted
end

-- What a worker needs to run a job that has a guest. Once a local guest is made, its image may leave the settings.
-- A Proxmox guest is reached through its image's settings, such as its system and its network rule.
local function attempt_needs(job)
  local guest = read_guest(job.guest)
  local need = image_need(guest.instance, guest.image)
  local stands_alone = guest.made and LOCAL_PROVIDERS[guest.provider]
  if stands_alone and not is_in_rules(guest.instance, guest.image) then need = reach_need(guest) end
  return own_needs(job) .. ' ' .. need
end

-- For a job that has no guest yet: what is lacking on the instance that comes closest.
local function unmet_anywhere(image, needs)
  local fewest = false
  for _, instance in ipairs(rules.instances) do
    if is_in_rules(instance.name, image) then
      local lacks = unmet(needs .. ' ' .. image_need(instance.name, image))
      if not lacks then return false end
      if not fewest or #lacks < #fewest then fewest = lacks end
    end
  end
  return fewest
end
