-- Takes a call from a job's owner, or finds the one that an earlier try of the same request has left.
--
-- Arguments: id
--            call         its id
--            fingerprint  a hash of the request
--            request      JSON
--            wanted?      see look_at_call.lua
-- Writes:    calls:ID, open-calls:ID, call:ID:CALL, job:ID. It may wake the job's guest
-- Reply:     {answer?, is_new?}
-- Refusals:  not_found, different_body, too_many_calls, too_many_open_calls
-- Includes:  base, calls, ending, jobs, visits

local MAX_OPEN_CALLS = 64

local job = load_job(args.id)
if not job then return refuse('not_found') end

local known = call('HMGET', key('calls', job.id), args.call, args.call .. ':answer')
if known[1] and known[1] ~= args.fingerprint then return refuse('different_body') end
if known[1] or known[2] then return {answer = known[2] or nil} end

local count, open = tonumber(job.calls or 0), tonumber(job.open_calls or 0)
if count >= rules.limits.job_calls then return refuse('too_many_calls', whole(rules.limits.job_calls)) end
if open >= MAX_OPEN_CALLS then return refuse('too_many_open_calls', whole(MAX_OPEN_CALLS)) end
local refusal = visit(job)
if refusal then return refusal end

call('HSET', key('calls', job.id), args.call, args.fingerprint)
write_hash(call_key(job, args.call), {}, {request = args.request, wanted = args.wanted})
write_job(job, {calls = count + 1, open_calls = call('RPUSH', key('open-calls', job.id), args.call)})
nudge_for_calls(job)
return {is_new = true}
