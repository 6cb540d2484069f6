-- Gives some of the jobs and uploads whose blobs are due to be removed, and forgets those that have been.
--
-- expired   sorted set of job:ID and upload:ID, by the time from which their blobs may go
--
-- Arguments: removed  the members whose blobs are gone
-- Writes:    expired
-- Reply:     {expired}
-- Includes:  base

for _, name in ipairs(args.removed) do call('ZREM', key('expired'), name) end
return {expired = call('ZRANGEBYSCORE', key('expired'), '-inf', '(' .. whole(now), 'LIMIT', 0, 100)}
