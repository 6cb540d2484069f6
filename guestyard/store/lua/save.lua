-- An attempt's save becomes the job's, and the head of its project.
--
-- next-heads   hash: for each project, a save that the blob store may not have made its head yet

local job = held_job()
if not job then return refuse('lease_lost') end
-- The same call again, after its reply was lost.
if job.base == args.base and job.saved == args.saved and job.files_note == args.note then return end

write_job(job, {base = args.base, saved = args.saved, files_note = args.note or false})
if args.head then call('HSET', key('next-heads'), job.owner .. '/' .. job.project, args.head) end
if args.event then emit(job, 'saved', args.event) end
