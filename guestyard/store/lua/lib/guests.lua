-- The ledger of guests, which is also the count of taken slots. A guest's keeper is whoever holds its token: the
-- job's attempt, or the worker that does its upkeep.
--
-- guest:ID                   hash: name, instance, image, wanted (on, paused or off), made, job, keeper, handle,
--                            link (direct or agent), address
-- guests[:INSTANCE[:IMAGE]]  sets of every record: warm, starting and dying ones too
-- spare:INSTANCE:IMAGE       sorted set of wanted guests with no job, by the time when each became ready
-- yielding:INSTANCE          set of warm guests that are being retired
-- chores                     sorted set, by due time, of guests that upkeep must create, pause or destroy. The code
--                            calls it UPKEEP. The key keeps the name under which releases have stored it
-- instance:NAME              hash from the last survey: strangers, foreign (ids), problem, rest_until, purge:ID.
--                            From the last guest that it could not make: down_until, down_why.
--                            Who surveys it: surveyor, surveyor_until. From the last link: link, link_advice
--
-- Arguments: nonce  random digits for the ids of new guests, which Backend adds to every call
-- Includes:  base

local UPKEEP = key('chores')
-- The score in spare:INSTANCE:IMAGE of a guest that is still starting.
local NOT_READY = 2 ^ 52
local guests_made = 0

local function read_guest(id)
  return id and read_record(key('guest', id))
end

local function write_guest(guest, fields)
  write_record(key('guest', guest.id), guest, fields)
end

local function ledgers(guest)
  return {key('guests'), key('guests', guest.instance), key('guests', guest.instance, guest.image)}
end

local function spares(guest)
  return key('spare', guest.instance, guest.image)
end

local function new_guest(instance, image, job)
  guests_made = guests_made + 1
  -- Random, not counted: a Redis that lost writes would count the same number twice.
  local guest = {id = string.format('%s%02x', args.nonce, guests_made)}
  write_guest(guest, {
    id = guest.id, name = 'gy-' .. meta.deployment .. '-' .. guest.id, wanted = 'on',
    instance = instance.name, provider = instance.provider, image = image.name,
    job = job and job.id, owner = job and job.owner,
  })
  for _, ledger in ipairs(ledgers(guest)) do call('SADD', ledger, guest.id) end
  return guest
end

local function hand_to_upkeep(guest)
  write_guest(guest, {keeper = false})
  call('ZADD', UPKEEP, whole(now), guest.id)
  nudge('upkeep')
end

local function discard(guest)
  if guest.wanted == 'off' then return end
  write_guest(guest, {wanted = 'off', discarded_at = now})
  call('ZREM', spares(guest), guest.id)
  hand_to_upkeep(guest)
end

local function guest_view(guest)
  local state = 'warm'
  if guest.wanted == 'off' then
    state = guest.overdue and 'stop_pending' or 'stopping'
  elseif guest.wanted == 'paused' then
    state = 'paused'
  elseif not guest.made then
    state = 'starting'
  elseif guest.job then
    state = 'running'
  end
  return {
    id = guest.id, name = guest.name, instance = guest.instance, provider = guest.provider,
    image = guest.image, job = guest.job, owner = guest.owner, handle = guest.handle, state = state,
    handle_age_seconds = (now - tonumber(guest.handle_at or now)) / 1000, maybe_paused = guest.maybe_paused,
    link = guest.link, address = guest.address,
    wants_last_save = guest.wanted == 'off' and guest.job and call('HEXISTS', key('job', guest.job), 'last_save') == 1,
  }
end

local function deployment_room()
  return (rules.limits.guests or math.huge) - call('SCARD', key('guests'))
end

local function read_survey(name)
  local survey = read_hash(key('instance', name))
  if survey and now < tonumber(survey.down_until or 0) then survey.problem = survey.problem or survey.down_why end
  return survey
end

-- Free slots under each cap, negative while a lowered cap drains. Nil if the instance cannot be used.
local function room(instance, image)
  local survey = read_survey(instance.name)
  if not survey or survey.problem or call('SISMEMBER', key('drained'), instance.name) == 1 then return nil end
  local cap = image.max_guests
  local free = {
    instance = instance.max_guests - tonumber(survey.strangers) - call('SCARD', key('guests', instance.name)),
    image = cap and cap - call('SCARD', key('guests', instance.name, image.name)) or math.huge,
    deployment = deployment_room(),
    resting = now < tonumber(survey.rest_until or 0),
  }
  free.least = math.min(free.instance, free.image, free.deployment)
  return free
end
