-- A process starts. Its rules come into force, unless newer ones have replaced them and some process is running.
-- With `if_missing`, any rules that are already there stay.
-- A worker with a local provider passes its `host`: local guests can be reached from one place only.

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
local rank = rank_own_rules()
if not rules or rank >= rank_of(meta.rules_id) or not next(live_processes()) then
  put_in_force(args.rules_id, args.rules)
end
return {rank = rank}
