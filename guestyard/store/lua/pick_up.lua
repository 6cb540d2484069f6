-- Someone has the confirmation before them, so it now waits for their answer.

local job = load_job(args.id)
if not job then return refuse('not_found') end
if job.state == 'confirming' and not job.seen then
  write_job(job, {seen = 1})
  set_deadline(job, rules.confirm.answer_seconds)
end
return {show = job.id}
