-- Ends an attempt with one of: an outcome, a question, a lost guest, a failed instance or a crash.
--
-- Arguments: id, token
--            outcome?        {state, reason, report, exit_code?}
--            judgement?      with an outcome: the job's judgement, as JSON
--            is_saved?       with an outcome: the attempt has made the last save
--            question?       {id, json}, for which the job then waits
--            saved?          with an outcome or a question: JSON, the last save that the attempt recorded
--            guest_lost?     why the guest is lost
--            instance_down?  why the instance failed
--            crash?          why the attempt failed
-- Writes:    job:ID, guest:ID, instance:NAME, and the job's place in the queues. It may end the job
-- Reply:     empty, or {behind} if that save must be recorded again first
-- Refusals:  lease_lost
-- Includes:  base, ending, guests, jobs, workers

local job = held_job(args.id, args.token)
if not job then return refuse('lease_lost') end
-- A fail-over has lost that save, or the request for an earlier one has arrived after it.
if args.saved and args.saved ~= job.saved then return {behind = true} end

-- The caller knows that its token ends here, so no `revoked` nudge is sent.
write_job(job, {token = false})
write_guest(read_guest(job.guest), {keeper = false})

if args.outcome then
  local outcome = args.outcome
  write_job(job, {judgement = args.judgement, is_saved = args.is_saved and 1})
  stop(job, outcome.state, outcome.reason, outcome.report, outcome.exit_code)
elseif args.question then
  wait_for_person(job, args.question, rules.limits.question_seconds)
elseif args.guest_lost then
  lose_guest(job, args.guest_lost)
elseif args.instance_down and job.state == 'starting' then
  -- An instance can answer a survey and still make nothing, as when its cluster has no quorum.
  local survey = key('instance', job.instance)
  if call('EXISTS', survey) == 1 then
    call('HSET', survey, 'down_until', after(3 * rules.lease_seconds), 'down_why', args.instance_down)
  end
  requeue(job)
else
  -- The text of `instance_down` is for operators. It can hold the instance's address.
  count_crash(job, 'crashed', args.crash or 'its instance was not available.')
  hand_over(job)
end
