local job = load_job(args.id)
if not job then return refuse('not_found') end
-- A retried call must not answer the question that came after its own.
if args.once_key and args.once_key == job.answer_key then return {show = job.id} end
if job.question_id ~= args.question_id then return refuse('stale_question') end

local event = {question_id = args.question_id, decision = args.decision, text = args.text}
emit(job, 'answer', cjson.encode(event))
if job.state == 'waiting' and args.decision == 'cancel' then
  stop(job, 'cancelled', 'user', CANCELLED)
elseif job.state == 'waiting' then
  write_job(job, {answered_id = args.question_id, answer = args.text, answer_key = args.once_key or false})
  go_on(job)
elseif args.decision == 'run' then
  enqueue(job)
elseif args.decision == 'change' then
  stop(job, 'cancelled', 'change_requested', args.text)
else
  stop(job, 'cancelled', 'declined', 'The job was declined. Nothing ran.')
end
return {show = job.id}
