-- Notes that a person is typing an answer, so a confirmation's wait starts again. Other questions keep their
-- deadline, because they hold a guest.
--
-- Arguments: id, question_id
-- Writes:    job:ID, timers
-- Reply:     {job}
-- Refusals:  not_found, stale_question
-- Includes:  base, ending, jobs

local job = load_job(args.id)
if not job then return refuse('not_found') end
if job.question_id ~= args.question_id then return refuse('stale_question') end
if job.state == 'confirming' then
  write_job(job, {watched = 1, seen = 1})
  local left = (question_terms(job).deadline or 0) - now / 1000
  set_deadline(job, math.max(left, rules.confirm.answer_seconds))
end
return {show = job.id}
