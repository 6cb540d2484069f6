-- An attempt's save becomes the job's, and the head of its project.
--
-- heads   hash: for each project, a head that the blob store may not have been told of yet

local job = held_job()
if not job then return refuse('lease_lost') end
-- The same call again, after its reply was lost.
if job.saved == args.saved and job.files_note == args.note then return end

write_job(job, {saved = args.saved, files_note = args.note or false})
if args.head then call('HSET', key('heads'), job.owner .. '/' .. job.project, args.head) end
if args.event then emit(job, 'saved', args.event) end
