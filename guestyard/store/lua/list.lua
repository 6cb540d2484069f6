-- Gives a batch of the jobs in one index, newest first.
--
-- Arguments: state, scope  the index
--            limit         the most jobs to give
--            before?       only jobs with a lower number
-- Reads:     index:STATE:SCOPE, job:ID, spec:ID
-- Reply:     {jobs, next?}. `next` is the `before` of the batch that follows
-- Includes:  base, listing

local index = key('index', args.state, args.scope)
local top = args.before and '(' .. whole(args.before) or '+inf'
local ids = call('ZREVRANGEBYSCORE', index, top, '-inf', 'LIMIT', 0, math.min(args.limit, MOST_VIEWS) + 1)
local jobs, read = job_views(ids, args.limit)
return {jobs = jobs, next = #ids > read and whole(tonumber(call('ZSCORE', index, ids[read]))) or nil}
