-- Holds one piece of a call's live output for the caller who has asked for it, until that caller asks for the next.
--
-- Arguments: id, token
--            call    its id
--            wanted  what the caller asked for
--            live    JSON
-- Writes:    call:ID:CALL
-- Reply:     empty
-- Refusals:  lease_lost
-- Includes:  base, calls, workers

local job = held_job(args.id, args.token)
if not job then return refuse('lease_lost') end

if call('HGET', call_key(job, args.call), 'wanted') == args.wanted then
  call('HSET', call_key(job, args.call), 'live', args.live)
  wake_caller(job, args.call)
end
