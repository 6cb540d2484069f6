-- Gives the state of the whole pool.
--
-- Arguments: none
-- Reads:     guests, guest:ID, instance:NAME, drained, workers, worker-load, index:STATE:SCOPE
-- Reply:     {deployment, rules, guests, surveys, workers, jobs, drained, paused?, dissenters?}
-- Includes:  base, guests, jobs

local status = {deployment = meta.deployment, rules = meta.rules, guests = {}, surveys = {}, workers = {}, jobs = {}}
for _, id in ipairs(call('SMEMBERS', key('guests'))) do
  status.guests[#status.guests + 1] = guest_view(read_guest(id))
end
for _, instance in ipairs(rules.instances) do
  status.surveys[instance.name] = read_survey(instance.name)
end
for _, name in ipairs(call('ZRANGEBYSCORE', key('workers'), after(-rules.lease_seconds), '+inf')) do
  status.workers[name] = call('HGET', key('worker-load'), name)
end
for _, state in ipairs(LIVE) do status.jobs[state] = count_jobs(state, 'all') end
status.paused, status.drained = meta.paused, call('SMEMBERS', key('drained'))
status.dissenters = meta.dissenters
return status
