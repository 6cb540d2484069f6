-- Gives a call's answer, or its live output. Waiting for a call counts as using the job's guest.
--
-- Arguments: id
--            call     its id
--            wanted?  the caller wants live output, and this says how much of it the caller has
--            stop?    cancel the call. One that has not arrived yet will never run
-- Writes:    calls:ID, open-calls:ID, call:ID:CALL, job:ID. It may wake the job's guest
-- Reply:     {answer?, live?, dropped?}, each as JSON. `dropped` is a request that no worker will now see
-- Refusals:  not_found, no_call
-- Includes:  base, calls, ending, jobs, visits

local job = load_job(args.id)
if not job then return refuse('not_found') end
local answer = answer_of(job, args.call)
if answer then return {answer = answer} end

local name = call_key(job, args.call)
local found = call('HMGET', name, 'taken', 'stop', 'wanted', 'live', 'request')
local open = {taken = found[1], stop = found[2], wanted = found[3], live = found[4]}
if call('EXISTS', name) == 0 then
  local count = tonumber(job.calls or 0)
  if not args.stop or job.outcome or count >= rules.limits.job_calls then return refuse('no_call') end
  write_job(job, {calls = count + 1})
end
if args.stop and not open.taken then
  answer_without_a_worker(job, args.call, 'cancelled', 'It was cancelled before it began. Nothing ran.')
  return {answer = answer_of(job, args.call), dropped = found[5] or nil}
end

-- A refusal does not matter. A held job goes on later, and one that is ending answers its calls.
visit(job)
if args.stop then write_hash(name, open, {stop = 1}) end
if args.wanted and args.wanted ~= open.wanted then write_hash(name, open, {wanted = args.wanted, live = false}) end
-- At every look, because pub/sub keeps nothing.
nudge_for_calls(job)
return {live = args.wanted and open.live or nil}
