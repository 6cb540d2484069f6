-- Ends an attempt with one of: an outcome, a question, the end of its visits or of its keeping, a lost guest,
-- a failed instance or a crash.
--
-- Arguments: id, token
--            outcome?        {state, reason, report, exit_code?}
--            judgement?      with an outcome: the job's judgement, as JSON
--            is_saved?       with an outcome: the attempt has made the last save
--            question?       {id, json}, for which the job then waits. With an outcome, the job is kept
--            stay?           with a question: the attempt goes on, for its visitors. Counts the times that it does
--            visits_over?    the job was waiting, and its visitors have left
--            visits?         with that or a question: how many visits the attempt knows of
--            keeping_over?   the job was kept, and the attempt has made its last save
--            saved?          with any of those: JSON, the last save that the attempt recorded
--            guest_lost?     why the guest is lost
--            instance_down?  why the instance failed
--            crash?          why the attempt failed
-- Writes:    job:ID, guest:ID, instance:NAME, and the job's place in the queues. It may end the job
-- Reply:     empty, or {job} with `stay`, or {behind} if that save must be recorded again first
-- Refusals:  lease_lost
-- Includes:  base, ending, guests, jobs, keeping, states, workers

local job = held_job(args.id, args.token)
if not job then return refuse('lease_lost') end
-- A fail-over has lost that save, or the request for an earlier one has arrived after it.
if args.saved and args.saved ~= job.saved then return {behind = true} end

-- This is a retry of a call whose reply was lost. Its question may have been answered since.
if args.stay and args.stay <= tonumber(job.stays or 0) then return {show = job.id} end

if args.stay then
  write_job(job, {stays = args.stay})
else
  -- The caller knows that its token ends here, so no `revoked` nudge is sent.
  write_job(job, {token = false})
  write_guest(read_guest(job.guest), {keeper = false})
end

-- A visit that came as the attempt was leaving gets a new one.
local function let_go()
  if args.stay then return {show = job.id} end
  if tonumber(job.visits or 0) > args.visits then hand_over(job) else park(job) end
end

if args.outcome then
  local outcome = args.outcome
  write_job(job, {judgement = args.judgement})
  if args.question and not (job.finishing or job.keep_declined) then
    keep(job, outcome, args.question)
    return let_go()
  end
  if args.question and job.visits then return end_without_keeping(job, outcome) end
  write_job(job, {is_saved = args.is_saved and 1})
  stop(job, outcome.state, outcome.reason, outcome.report, outcome.exit_code)
elseif args.question then
  open_question(job, 'waiting', args.question, rules.limits.question_seconds)
  return let_go()
elseif args.visits_over then
  if job.state == 'waiting' then let_go() else hand_over(job) end
elseif args.keeping_over then
  write_job(job, {is_saved = 1})
  stop(job)
elseif args.guest_lost then
  lose_guest(job, args.guest_lost)
elseif args.instance_down and job.state == 'starting' then
  -- An instance can answer a survey and still make nothing, as when its cluster has no quorum.
  local survey = key('instance', job.instance)
  if call('EXISTS', survey) == 1 then
    call('HSET', survey, 'down_until', after(3 * rules.lease_seconds), 'down_why', args.instance_down)
  end
  requeue(job)
elseif job.state == 'waiting' then
  -- Looking at a job must not fail it. A visitor who asks again gets a new attempt.
  park(job)
else
  -- The text of `instance_down` is for operators. It can hold the instance's address.
  count_crash(job, 'crashed', args.crash or 'its instance was not available.')
  hand_over(job)
end
