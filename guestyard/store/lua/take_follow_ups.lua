-- Gives a worker the follow-ups that are due, and renews the ones that it holds.
--
-- Arguments: token      the start of each new try's token
--            abilities  what the worker can do, which includes the lanes that it serves
--            per_lane   the most that it holds in one lane
--            holds      [{id, token, lane}], those that it holds
-- Writes:    follow-up:ID, follow-ups:LANE, follow-ups. One that has run out of time fails, as in report_follow_up.lua
-- Reply:     {taken, lost}. `lost` is the tokens that no longer hold their follow-up
-- Includes:  base, batches, needs, tries

local until_then = after(rules.lease_seconds)
local busy, lost, taken = {}, {}, {}
for _, hold in ipairs(args.holds) do
  busy[hold.lane] = (busy[hold.lane] or 0) + 1
  if call('HGET', key('follow-up', hold.id), 'token') == hold.token then
    call('ZADD', key('follow-ups', hold.lane), until_then, hold.id)
  else
    lost[#lost + 1] = hold.token
  end
end

local function take(follow_up)
  if follow_up.token and recovering() then return end
  if follow_up.token and overdue(follow_up, 0) then
    return end_try(follow_up, 'failed', 'The worker that tried last went silent.')
  end
  write_hash(key('follow-up', follow_up.id), follow_up, {token = args.token .. #taken, tries = follow_up.tries + 1})
  call('ZADD', key('follow-ups', follow_up.lane), until_then, follow_up.id)
  taken[#taken + 1] = follow_up
end

-- A lane that this worker's settings lack is left to the others, until its follow-ups have run out of time.
local function give_up_on_overdue(lane)
  for _, id in ipairs(call('ZRANGEBYSCORE', key('follow-ups', lane), '-inf', whole(now), 'LIMIT', 0, args.per_lane)) do
    local created_at = call('HGET', key('follow-up', id), 'created_at')
    if recovering() or not (overdue({created_at = created_at}, 0) and unmet(lane)) then return end
    end_try(read_hash(key('follow-up', id)), 'failed', 'No worker has the settings for it.')
  end
end

local due = {}
for _, lane in ipairs(call('SMEMBERS', key('follow-ups'))) do
  local is_able = has(args.abilities, lane)
  if not is_able then give_up_on_overdue(lane) end
  local free = is_able and args.per_lane - (busy[lane] or 0) or 0
  local ids = free > 0 and call('ZRANGEBYSCORE', key('follow-ups', lane), '-inf', whole(now), 'LIMIT', 0, free)
  for _, id in ipairs(ids or {}) do due[#due + 1] = id end
end

-- The size is limited, because each follow-up holds a copy of its whole job.
local batch = read_batch(#due, function(n)
  local follow_up = read_hash(key('follow-up', due[n]))
  return follow_up, #follow_up.data
end)
for _, follow_up in ipairs(batch) do take(follow_up) end
if #taken > 0 and #batch < #due then nudge('follow-ups') end
return {taken = taken, lost = lost}
