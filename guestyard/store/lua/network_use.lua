-- Stores which hosts a job's guest has asked for.
--
-- Arguments: id, token
--            use  JSON, the whole record so far
-- Writes:    job:ID
-- Reply:     empty
-- Refusals:  lease_lost
-- Includes:  base, jobs, workers

local job = held_job(args.id, args.token)
if not job then return refuse('lease_lost') end

write_job(job, {network_use = args.use})
