-- Writes a process's rules. With `if_missing`, rules that are already there stay.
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

local before = rules
write_meta({format = FORMAT, deployment = meta.deployment or args.deployment, rules = args.rules, configured_at = now})
rules = cjson.decode(args.rules)

local kept = {}
each_offer(function(instance, image)
  kept[instance.name], kept[key('spare', instance.name, image.name)] = true, true
end)
for _, instance in ipairs(before and before.instances or {}) do
  if not kept[instance.name] then call('DEL', key('instance', instance.name)) end
  for _, image in ipairs(instance.images) do
    local pool = key('spare', instance.name, image.name)
    for _, id in ipairs(kept[pool] and {} or call('ZRANGE', pool, 0, -1)) do discard(read_guest(id)) end
  end
end
admission_due = true
