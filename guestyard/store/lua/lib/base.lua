-- What every script starts with: its arguments, the time, the rules in force, and helpers for keys and hashes.
-- ARGV[1] is the namespace, which is the start of every key. ARGV[2] is the arguments, as JSON.
--
-- meta     hash: format, deployment, rules (JSON), sequence, swept_at, calm_until, away_ms, configured_at, paused,
--          host, scan:STATE, count:NAME, secret:NAME, secrets_deleted, and what agreement.lua keeps
-- nudges   pub/sub channel that wakes the workers
--
-- Arguments: redis_is_full?  set by Backend when it sends a script again that a full Redis has refused

local FORMAT = '2'
local ns, args = ARGV[1], cjson.decode(ARGV[2])
local call = redis.call

local clock = call('TIME')
local now = tonumber(clock[1]) * 1000 + math.floor(tonumber(clock[2]) / 1000)

local function key(first, second, ...)
  if ... then return key(first .. ':' .. second, ...) end
  return second and ns .. ':' .. first .. ':' .. second or ns .. ':' .. first
end

-- Lua would print a large number with an exponent.
local function whole(number)
  return string.format('%.0f', number)
end

local function after(seconds)
  return whole(now + seconds * 1000)
end

local function read_hash(name)
  local flat, fields = call('HGETALL', name), {}
  for i = 1, #flat, 2 do
    fields[flat[i]] = flat[i + 1]
  end
  return #flat > 0 and fields or nil
end

-- Changes a hash and the table that mirrors it. `false` removes a field.
local function write_hash(name, mirror, fields)
  local flat = {}
  for field, value in pairs(fields) do
    if type(value) == 'number' then value = whole(value) end
    if value then
      flat[#flat + 1] = field
      flat[#flat + 1] = value
    elseif mirror[field] then
      call('HDEL', name, field)
    end
    mirror[field] = value or nil
  end
  if #flat > 0 then call('HSET', name, unpack(flat)) end
end

-- The jobs and guests that this call has read or written. Each is read once, and all code shares its one table.
local records = {}

local function read_record(name)
  records[name] = records[name] or read_hash(name)
  return records[name]
end

local function write_record(name, record, fields)
  records[name] = record
  write_hash(name, record, fields)
end

local function delete_record(name)
  records[name] = nil
  call('DEL', name)
end

local function refuse(code, detail)
  return {refused = code, detail = detail}
end

local meta = read_hash(key('meta')) or {}

-- Each process renews by its own settings, so the longest lease among the live ones holds for all.
local function read_rules()
  local found = cjson.decode(meta.rules)
  found.lease_seconds = math.max(found.lease_seconds, tonumber(meta.longest_lease or 0))
  return found
end

local rules = meta.rules and read_rules()

local function write_meta(fields)
  write_hash(key('meta'), meta, fields)
end

local function next_number()
  return call('HINCRBY', key('meta'), 'sequence', '1')
end

-- Every process sweeps several times a second, so a long gap means that Redis was away. Nobody could
-- renew or answer meanwhile, so take-overs and deadlines then wait one lease. A full Redis counts as away,
-- because no job can record a step in it.
local function recovering()
  local gap = now - tonumber(meta.swept_at or now)
  if gap > (args.redis_is_full and 0 or rules.lease_seconds * 500) then
    write_meta({calm_until = after(rules.lease_seconds), swept_at = now, away_ms = tonumber(meta.away_ms or 0) + gap})
  end
  return now < tonumber(meta.calm_until or 0)
end

-- A clock that stands still while Redis is away. Jobs spend their time by it.
local function service_time()
  recovering()
  return now - tonumber(meta.away_ms or 0)
end

-- Wakes the workers. They also look on a timer, so a lost message only costs time.
local function nudge(message)
  call('PUBLISH', key('nudges'), message)
end

-- Set by whatever may let a queued job in. Admission then runs once, as the script ends.
local admission_due = false
