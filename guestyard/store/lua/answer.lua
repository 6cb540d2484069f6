-- Answers a job's open question. The job then goes on, joins the queue, or is cancelled.
--
-- Arguments: id, question_id
--            decision?  run, change or cancel
--            text?      the answer, or the change that is wanted
--            once_key?  the same in each retry of this call
-- Writes:    job:ID, events:ID, and the job's place in the queues. It may end the job
-- Reply:     {job}
-- Refusals:  not_found, stale_question, kept
-- Includes:  base, ending, jobs, queue, workers

local job = load_job(args.id)
if not job then return refuse('not_found') end
-- A retried call must not answer the question that came after its own.
if args.once_key and args.once_key == job.answer_key then return {show = job.id} end
if job.question_id ~= args.question_id then return refuse('stale_question') end
if job.kept and args.decision ~= 'cancel' then return refuse('kept') end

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
