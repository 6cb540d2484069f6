-- Makes an attempt's save the job's, and the head of its project.
--
-- next-heads   hash: for each project, a save that the blob store may not have made its head yet
--
-- Arguments: id, token
--            base?, saved?  JSON: the save that the job began with, and its newest
--            note?          a remark on the job's files
--            head?          the id of the save, if it may become the project's head
--            event?         JSON, the body of a `saved` event
-- Writes:    job:ID, next-heads, events:ID
-- Reply:     empty
-- Refusals:  lease_lost
-- Includes:  base, jobs, workers

local job = held_job(args.id, args.token)
if not job then return refuse('lease_lost') end
-- Nothing changes if this is a retry of a call whose reply was lost.
if job.base == args.base and job.saved == args.saved and job.files_note == args.note then return end

write_job(job, {base = args.base, saved = args.saved, files_note = args.note or false})
if args.head then call('HSET', key('next-heads'), job.owner .. '/' .. job.project, args.head) end
if args.event then emit(job, 'saved', args.event) end
