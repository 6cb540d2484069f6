-- What a follow-up's holder reports. With no `result`, it only asks whether it is still the holder.

local follow_up = read_hash(key('follow-up', args.id))
if not follow_up or follow_up.token ~= args.token then return refuse('lease_lost') end
if not args.result then return end

local result = args.result
if result == 'retried' and overdue(follow_up, args.seconds) then result = 'failed' end
if result == 'retried' then
  write_hash(key('follow-up', follow_up.id), follow_up, {token = false})
  call('ZADD', key('follow-ups', follow_up.lane), after(args.seconds), follow_up.id)
end
end_try(follow_up, result, args.note, args.url)
return {result = result}
