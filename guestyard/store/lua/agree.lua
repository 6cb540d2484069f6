-- A process's heartbeat. Puts its rules in force once no live process has newer ones.
--
-- Arguments: process, lease_seconds  the process's name and its lease
--            rules, rules_id         its rules as JSON, and their hash
--            rank?, started_at?      what earlier replies have told it
--            leave?                  the process is shutting down
-- Writes:    processes, meta. New rules also discard the warm guests of images that they lack
-- Reply:     {rank, started_at, in_force?}. `in_force` is the rules in force, if they are not the caller's
-- Includes:  agreement, base

-- How many leases the newest rules stay in force with no process that has them. That lets such a process restart.
local GRACE = 3

local processes, rank = live_processes(), rank_own_rules(args.rules_id, args.rank)
if args.leave then
  processes[args.process] = nil
  call('HDEL', key('processes'), args.process)
else
  local own = {
    rules_id = args.rules_id, lease_seconds = args.lease_seconds, started_at = args.started_at or now, seen_at = now,
  }
  processes[args.process] = own
  call('HSET', key('processes'), args.process, cjson.encode(own))
  call('PEXPIREAT', key('processes'), after(args.lease_seconds + 86400))
end

local is_newest, first_start, longest_lease = not args.leave, now, 0
for _, process in pairs(processes) do
  is_newest = is_newest and rank_of(process.rules_id) <= rank
  first_start = math.min(first_start, process.started_at)
  longest_lease = math.max(longest_lease, process.lease_seconds)
end

local function is_long_past(time)
  return not recovering() and now > tonumber(time or 0) + GRACE * rules.lease_seconds * 1000
end

if args.rules_id == meta.rules_id then
  write_meta({rules_held_at = now})
  -- A finished roll-back: every process was started after the newer rules came, and none has them.
  if is_newest and rank < top_rank() and first_start > top_rank() and is_long_past(meta.configured_at) then
    set_rank(args.rules_id)
  end
elseif is_newest and (rank > rank_of(meta.rules_id) or is_long_past(meta.rules_held_at)) then
  put_in_force(args.rules_id, args.rules)
end

local dissenters = 0
for _, process in pairs(processes) do
  if process.rules_id ~= meta.rules_id then dissenters = dissenters + 1 end
end
write_meta({dissenters = dissenters, longest_lease = tostring(longest_lease)})
return {
  rank = rank_of(args.rules_id), started_at = args.started_at or now,
  in_force = args.rules_id ~= meta.rules_id and meta.rules or nil,
}
