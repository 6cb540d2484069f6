-- Takes a call from a job's owner, or finds the one that an earlier try of the same request has left.
--
-- Arguments: id
--            call         its id
--            fingerprint  a hash of the request
--            request      JSON
--            size         of the whole request, which may be in the blob store
--            is_input?    it brings input to another call
--            wanted?      see look_at_call.lua
-- Writes:    calls:ID, open-calls:ID, call:ID:CALL, job:ID. It may wake the job's guest
-- Reply:     {answer?, is_new?}
-- Refusals:  not_found, different_body, too_many_calls, too_many_open_calls
-- Includes:  base, calls, ending, jobs, visits

-- The worker has each open call's request in its memory.
local MAX_OPEN_CALLS, MAX_OPEN_BYTES = 64, 32 * 1024 * 1024
-- Input has more room, because all the open calls may be waiting for it.
local room = args.is_input and 1.25 or 1

local job = load_job(args.id)
if not job then return refuse('not_found') end

local known = call('HMGET', key('calls', job.id), args.call, args.call .. ':answer')
if known[1] and known[1] ~= args.fingerprint then return refuse('different_body') end
if known[1] or known[2] then return {answer = known[2] or nil} end

local count, open = tonumber(job.calls or 0), tonumber(job.open_calls or 0)
if count >= rules.limits.job_calls then return refuse('too_many_calls', whole(rules.limits.job_calls)) end
local bytes = tonumber(job.open_call_bytes or 0) + args.size
if open >= room * MAX_OPEN_CALLS or (open > 0 and bytes > room * MAX_OPEN_BYTES) then
  return refuse('too_many_open_calls', whole(open))
end
local refusal = visit(job)
if refusal then return refusal end

call('HSET', key('calls', job.id), args.call, args.fingerprint)
local is_handed_over = job.token and job.takes_calls == 'yes'
write_hash(call_key(job, args.call), {}, {
  request = args.request, size = args.size, wanted = args.wanted, taken = is_handed_over and 1,
})
open = call('RPUSH', key('open-calls', job.id), args.call)
write_job(job, {calls = count + 1, open_calls = open, open_call_bytes = bytes})
nudge_for_calls(job, is_handed_over and {id = args.call, request = args.request, wanted = args.wanted})
return {is_new = true}
