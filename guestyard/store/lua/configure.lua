-- Sets the deployment up as a process starts. Its rules come into force, unless newer ones have replaced them and
-- some process is running.
--
-- Arguments: rules, rules_id  the process's rules as JSON, and their hash
--            rank?            how new an earlier reply said that they are
--            deployment       the deployment's id, if it has none yet
--            if_missing?      leave any rules that are already there
--            host?            where a worker with a local provider runs. Local guests can be reached only from there
--            forget_host?     accept this host even though another has workers or guests
-- Reads:     workers, guests
-- Writes:    meta, ready, processes. New rules also discard the warm guests of images that they lack
-- Reply:     {rank}. Empty if `if_missing` found rules
-- Refusals:  second_host
-- Includes:  agreement, base, queue

if args.host then
  if meta.host and meta.host ~= args.host and not args.forget_host then
    local alive = call('ZCOUNT', key('workers'), after(-rules.lease_seconds), '+inf')
    if alive > 0 or call('SCARD', key('guests')) > 0 then return refuse('second_host') end
  end
  write_meta({host = args.host})
end

redis.pcall('XGROUP', 'CREATE', key('ready'), GROUP, '0', 'MKSTREAM')
if rules and args.if_missing then return end

write_meta({format = FORMAT, deployment = meta.deployment or args.deployment})
local rank = rank_own_rules(args.rules_id, args.rank)
if not rules or rank >= rank_of(meta.rules_id) or not next(live_processes()) then
  put_in_force(args.rules_id, args.rules)
end
return {rank = rank}
