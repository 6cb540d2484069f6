-- Gives a batch of the named jobs, in their order, less those that are gone.
--
-- Arguments: ids
-- Reads:     job:ID, spec:ID
-- Reply:     {jobs, read}. `read` is how many of the ids the batch accounts for
-- Includes:  base, listing

local jobs, read = job_views(args.ids, #args.ids)
return {jobs = jobs, read = read}
