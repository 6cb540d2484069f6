-- Takes a message from the owner, for as long as the agent can still read it. It sends a kept job back to work.
--
-- inbox:ID   list of the owner's messages, as JSON
--
-- Arguments: id
--            message   JSON
--            once_key  the same in each retry of this call
-- Writes:    inbox:ID, job:ID, events:ID. For a kept job also guest:ID, timers, ready
-- Reply:     {job}
-- Refusals:  not_found, too_late, too_many_messages
-- Includes:  base, ending, jobs, keeping

local MAX_MESSAGES = 100

local job = load_job(args.id)
if not job then return refuse('not_found') end
local told = 'told:' .. args.once_key
if job[told] then return {show = job.id} end
if job.outcome or (job.kept and job.finishing) or (job.inbox_closed and not job.kept) then return refuse('too_late') end
if tonumber(job.messages or 0) >= MAX_MESSAGES then return refuse('too_many_messages', whole(MAX_MESSAGES)) end

write_job(job, {messages = call('RPUSH', key('inbox', job.id), args.message), [told] = 1})
emit(job, 'message', args.message)
if job.kept then
  -- The chat tool sends an answer to a kept job as a message. Its retry must not answer the agent's next question.
  write_job(job, {answer_key = args.once_key})
  send_back_to_work(job)
end
return {show = job.id}
