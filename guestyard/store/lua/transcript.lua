-- Gives a batch of a job's transcript.
--
-- Arguments: id
--            after  how many entries to skip
-- Reads:     transcript:ID
-- Reply:     {entries, is_full}
-- Includes:  base, batches

local entries, is_full = read_list(key('transcript', args.id), args.after)
return {entries = entries, is_full = is_full}
