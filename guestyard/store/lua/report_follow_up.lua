-- Ends a try at a follow-up, or only checks that the caller still holds it.
--
-- Arguments: id, token
--            result?      done, retried or failed. Without one, nothing changes
--            seconds?     with retried: the wait before the next try
--            note?, url?  for a release: the cause of a failure or a remark, and its address
-- Writes:    follow-up:ID, follow-ups:LANE, follow-ups, metrics. A release writes job:ID, and may conclude the job
-- Reply:     {result}, which is failed if a retry would come too late. Empty after a check
-- Refusals:  lease_lost
-- Includes:  base, tries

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
