-- Lets one worker at a time survey an instance, and gives it the ledger. The surveyor stays the same until it has
-- been silent for a lease. Two surveys at once only cost time, so this is no lock.
-- A worker whose last listing failed makes no claim, so that another can try. It retries often, so its ledger is empty.
--
-- Arguments: instance
--            surveyor  the caller's name
--            claim     if_free, always (it replaces another surveyor) or none
-- Reads:     guests, guests:INSTANCE, guest:ID
-- Writes:    instance:NAME
-- Reply:     {deployment, recorded, made}: the ids of all guests, and of those that should be running at this
--            instance. Empty if another worker is the surveyor
-- Includes:  base

local name = key('instance', args.instance)
local survey = read_hash(name)
-- The hash exists only once the instance has been surveyed. Until then every worker tries.
if survey then
  local is_taken = survey.surveyor ~= args.surveyor and now < tonumber(survey.surveyor_until or 0)
  if is_taken and args.claim ~= 'always' then return end
  local holds = args.claim ~= 'none'
  write_hash(name, survey, {surveyor = holds and args.surveyor, surveyor_until = holds and after(rules.lease_seconds)})
end
if args.claim == 'none' then return {deployment = meta.deployment, recorded = {}, made = {}} end

local made = {}
for _, id in ipairs(call('SMEMBERS', key('guests', args.instance))) do
  local wanted, is_made = unpack(call('HMGET', key('guest', id), 'wanted', 'made'))
  if wanted ~= 'off' and is_made then made[#made + 1] = id end
end
return {deployment = meta.deployment, recorded = call('SMEMBERS', key('guests')), made = made}
