-- Whose rules are in force when processes have different settings: the newest that a live process has.
--
-- processes   hash of a process's name to JSON: rules_id, lease_seconds, started_at, seen_at
-- meta        rules_id: those in force. rules_held_at: when a process that has them was last heard from.
--             ranks: JSON, for each of the last few ids the time when it became the newest.
--             dissenters: how many live processes have other rules. longest_lease: among all live processes
--
-- Includes:  base, guests, offers

local KEPT_RANKS = 16

local function put_in_force(id, text)
  local before = rules
  write_meta({rules = text, rules_id = id, configured_at = now, rules_held_at = now})
  rules = read_rules()

  local kept = {}
  each_offer(function(instance, image)
    kept[instance.name], kept[key('spare', instance.name, image.name)] = true, true
  end)
  for _, instance in ipairs(before and before.instances or {}) do
    if not kept[instance.name] then call('DEL', key('instance', instance.name)) end
    for _, image in ipairs(instance.images) do
      local pool = key('spare', instance.name, image.name)
      for _, guest in ipairs(kept[pool] and {} or call('ZRANGE', pool, 0, -1)) do discard(read_guest(guest)) end
    end
  end
  admission_due = true
end

local ranks_cache

local function ranks()
  ranks_cache = ranks_cache or cjson.decode(meta.ranks or '{}')
  return ranks_cache
end

local function rank_of(id)
  return ranks()[id or ''] or 0
end

local function top_rank()
  local top = 0
  for _, rank in pairs(ranks()) do top = math.max(top, rank) end
  return top
end

-- Records how new the rules with this id are. With no `rank`, they become the newest.
local function set_rank(id, rank)
  ranks()[id] = rank or math.max(now, top_rank() + 1)
  local oldest, size = nil, 0
  for other in pairs(ranks()) do
    size = size + 1
    local may_go = other ~= id and other ~= meta.rules_id
    if may_go and (not oldest or rank_of(other) < rank_of(oldest)) then oldest = other end
  end
  if size > KEPT_RANKS then ranks()[oldest] = nil end
  write_meta({ranks = cjson.encode(ranks())})
end

-- A process remembers its rank, so that the order outlasts a Redis that loses its data.
local function rank_own_rules(id, remembered)
  if rank_of(id) < (remembered or 1) then set_rank(id, remembered) end
  return rank_of(id)
end

local function live_processes()
  local found = {}
  for name, text in pairs(read_hash(key('processes')) or {}) do
    local process = cjson.decode(text)
    if now < process.seen_at + process.lease_seconds * 1000 or recovering() then
      found[name] = process
    else
      call('HDEL', key('processes'), name)
    end
  end
  return found
end
