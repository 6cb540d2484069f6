-- Counters for what happens inside scripts, where no one process could count it.
--
-- metrics   hash of NAME|LABEL|... to a count. A histogram's labels are its buckets' bounds, and `sum_ms`
--
-- Includes:  base

local BUCKETS = {0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 15, 30, 60, 120, 300, 900, 3600, 14400}

local function count(...)
  call('HINCRBY', key('metrics'), table.concat({...}, '|'), '1')
end

local function observe(name, since)
  local ms, bound = math.max(now - tonumber(since), 0), 'inf'
  for _, seconds in ipairs(BUCKETS) do
    if ms <= seconds * 1000 then
      bound = seconds
      break
    end
  end
  count(name, bound)
  call('HINCRBY', key('metrics'), name .. '|sum_ms', whole(ms))
end
