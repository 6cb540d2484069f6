-- Adds the cost of a reply that was interrupted to a job's usage. It takes no token, because whatever
-- interrupted the reply has usually revoked that. It is not safe to repeat.
--
-- Arguments: id
--            counts  amounts to add to fields of the job
-- Writes:    job:ID, usage:OWNER
-- Reply:     {}
-- Includes:  base, usage

local owner, counted = unpack(call('HMGET', key('job', args.id), 'owner', 'counted'))
if not owner then return end
if counted then charge(owner, args.counts) end
for field, amount in pairs(args.counts) do call('HINCRBYFLOAT', key('job', args.id), field, amount) end
