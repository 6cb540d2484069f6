-- A worker's heartbeat. Renews the leases of its attempts.
--
-- Arguments: worker
--            load   JSON: jobs, max_jobs, abilities
--            holds  [{id, token}], its attempts
-- Writes:    workers, worker-load, ready, job:ID
-- Reply:     {lost}, the tokens that no longer hold their job
-- Includes:  base, queue

call('ZADD', key('workers'), whole(now), args.worker)
call('HSET', key('worker-load'), args.worker, args.load)

local lost = {}
for _, hold in ipairs(args.holds) do
  local held = call('HMGET', key('job', hold.id), 'token', 'ready_entry')
  if held[1] == hold.token then
    call('XCLAIM', key('ready'), GROUP, args.worker, 0, held[2], 'JUSTID')
    call('HSET', key('job', hold.id), 'renewed_at', whole(now))
  else
    lost[#lost + 1] = hold.token
  end
end
return {lost = lost}
