-- Forgets a project's next head once the blob store has recorded it. A newer one is kept.
--
-- Arguments: project  OWNER/NAME
--            head     the id of the save that was recorded
-- Writes:    next-heads
-- Reply:     empty
-- Includes:  base

if call('HGET', key('next-heads'), args.project) == args.head then call('HDEL', key('next-heads'), args.project) end
