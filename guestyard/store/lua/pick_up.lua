-- Someone is there to confirm the job, so it now waits for their answer. It may not be `shown` to them
-- yet, because another question comes first.

local job = load_job(args.id)
if not job then return refuse('not_found') end
if job.state == 'confirming' and not job.seen and (args.shown or not job.watched) then
  write_job(job, {watched = 1, seen = args.shown and 1})
  set_deadline(job, rules.confirm.answer_seconds)
end
return {show = job.id}
