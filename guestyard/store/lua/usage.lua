-- Gives what one owner has used: the sums of the finished jobs, and what the live ones have used so far.
--
-- Arguments: owner
-- Reads:     usage:OWNER, index:STATE:SCOPE, job:ID
-- Reply:     the fields of usage:OWNER, as numbers
-- Includes:  base, jobs, states, usage

local sums, scope = {}, 'owner:' .. args.owner

local function add(amounts)
  for field, amount in pairs(amounts) do sums[field] = (sums[field] or 0) + tonumber(amount) end
end

local function spending_of(id)
  local names = {'started_at', 'cost', 'prompt_tokens', 'completion_tokens', 'total_tokens'}
  local job = {}
  for i, value in ipairs(call('HMGET', key('job', id), unpack(names))) do job[names[i]] = value or nil end
  return job
end

add(read_hash(key('usage', args.owner)) or {})
for _, state in ipairs(LIVE) do
  if UNSTARTED[state] then
    add({jobs = count_jobs(state, scope)})
  else
    -- Each of these has a guest, so the caps bound their number.
    for _, id in ipairs(call('ZRANGE', key('index', state, scope), 0, -1)) do add(used_by(spending_of(id))) end
  end
end
return sums
