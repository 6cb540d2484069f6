-- Records what a worker found at an instance, and lets go of the guests that have died there.
--
-- Arguments: deployment, instance
--            problem?    why the instance cannot be used
--            strangers?  how many of its guests are not in our ledger
--            foreign?    the ids of the other deployments that have guests there
--            dead        the ids of our guests that no longer run
-- Reads:     guests:INSTANCE
-- Writes:    instance:NAME, guest:ID. It requeues or ends the jobs that have lost their guest
-- Reply:     {purge}, the deployments whose guests an admin wants destroyed. Empty if `deployment` is not ours
-- Includes:  base, ending, guests, jobs

-- A count made under another deployment id would take our old guests for our own.
if args.deployment ~= meta.deployment then return end

local name = key('instance', args.instance)
local survey = read_hash(name) or {}
local has_just_failed = args.problem and not survey.problem
write_hash(name, survey, {problem = args.problem or false, strangers = args.strangers or survey.strangers or 0})

-- A purge stays in force until a survey finds nothing of that deployment.
local purge = {}
if args.foreign then
  write_hash(name, survey, {foreign = table.concat(args.foreign, ' ')})
  for field in pairs(read_hash(name)) do
    local id = string.match(field, '^purge:(%x+)')
    if id and string.find(survey.foreign, id, 1, true) then
      purge[#purge + 1] = id
    elseif id then
      call('HDEL', name, field)
    end
  end
end

for _, id in ipairs(args.dead) do
  local guest = read_guest(id)
  if guest and guest.wanted ~= 'off' then
    if guest.job then lose_guest(read_job(guest.job), 'it is no longer running.') else discard(guest) end
  end
end

-- Jobs that have no guest yet do not wait for a failed instance. It is given no more while it has a problem.
for _, id in ipairs(has_just_failed and call('SMEMBERS', key('guests', args.instance)) or {}) do
  local guest = read_guest(id)
  if guest.job and guest.wanted == 'on' and not guest.made then requeue(read_job(guest.job)) end
end
admission_due = true
return {purge = purge}
