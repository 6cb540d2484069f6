-- Gives one job.
--
-- Arguments: id
-- Reads:     job:ID, spec:ID
-- Reply:     {job}
-- Refusals:  not_found
-- Includes:  base, ending

return load_job(args.id) and {show = args.id} or refuse('not_found')
