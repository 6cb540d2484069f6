-- Adds the cost of a reply that was interrupted to a job's usage. It takes no token, because whatever
-- interrupted the reply has usually revoked that. It is not safe to repeat.
--
-- Arguments: id
--            counts  amounts to add to fields of the job
-- Writes:    job:ID
-- Reply:     {}
-- Includes:  base

if call('EXISTS', key('job', args.id)) == 0 then return end
for field, amount in pairs(args.counts) do call('HINCRBYFLOAT', key('job', args.id), field, amount) end
