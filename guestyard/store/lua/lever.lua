-- Pulls one of an admin's levers. They are stored apart from the rules, so a restart does not undo them.
--
-- drained   set of the instances that get no new guests
--
-- Arguments: lever        pause, resume, drain, cancel, free_slot or purge
--            instance?    for resume, drain, cancel and purge
--            owner?       cancel: whose jobs
--            guest?       free_slot: whose slot
--            deployment?  purge: whose guests
-- Reads:     guests:INSTANCE, index:STATE:SCOPE
-- Writes:    meta, drained, instance:NAME, guest:ID. Cancel and free_slot end jobs
-- Reply:     for cancel {cancelled}, the size of this batch. Otherwise empty
-- Refusals:  no_instance, no_guest, guest_in_use, no_such_foreign
-- Includes:  admit, base, ending, guests, jobs

local function is_known(name)
  for _, instance in ipairs(rules.instances) do
    if instance.name == name then return true end
  end
  return call('EXISTS', key('guests', name)) + call('SISMEMBER', key('drained'), name) > 0
end

local function cancel_some()
  local ids = {}
  for _, state in ipairs(args.owner and LIVE or {}) do
    local index = key('index', state, 'owner:' .. args.owner)
    for _, id in ipairs(state ~= 'stopping' and call('ZRANGE', index, 0, BATCH) or {}) do ids[#ids + 1] = id end
  end
  for _, id in ipairs(args.instance and call('SMEMBERS', key('guests', args.instance)) or {}) do
    ids[#ids + 1] = read_guest(id).job
  end
  local cancelled = 0
  for _, id in ipairs(ids) do
    local job = cancelled < BATCH and read_job(id)
    if job and not job.outcome then
      cancel(job)
      cancelled = cancelled + 1
    end
  end
  return {cancelled = cancelled}
end

local LEVERS = {cancel = cancel_some}

function LEVERS.pause()
  write_meta({paused = 1})
end

function LEVERS.resume()
  if args.instance then call('SREM', key('drained'), args.instance) else write_meta({paused = false}) end
end

function LEVERS.drain()
  call('SADD', key('drained'), args.instance)
  for _, id in ipairs(call('SMEMBERS', key('guests', args.instance))) do
    local guest = read_guest(id)
    if not guest.job then discard(guest) end
  end
end

-- The guest may still exist. If so, the next survey counts it and reaps it.
function LEVERS.free_slot()
  local guest = read_guest(args.guest)
  if not guest then return refuse('no_guest') end
  if guest.wanted ~= 'off' then return refuse('guest_in_use') end
  local job = guest.job and read_job(guest.job)
  if job then write_job(job, {guest_released = 1}) end
  free_slot(guest)
end

function LEVERS.purge()
  local survey = key('instance', args.instance)
  local seen = call('HGET', survey, 'foreign') or ''
  if not string.find(' ' .. seen .. ' ', ' ' .. args.deployment .. ' ', 1, true) then
    return refuse('no_such_foreign', seen ~= '' and seen or 'none')
  end
  call('HSET', survey, 'purge:' .. args.deployment, 1)
end

if args.instance and not is_known(args.instance) then return refuse('no_instance') end
admission_due = true
return LEVERS[args.lever]()
