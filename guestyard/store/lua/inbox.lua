-- Gives an attempt a batch of the owner's messages. It can close the inbox in the same step, so that no message
-- arrives between the last read and the closing.
--
-- Arguments: id, token
--            after   how many messages the attempt has had
--            close?  now or if_empty
-- Reads:     inbox:ID
-- Writes:    job:ID
-- Reply:     {messages, is_full}
-- Refusals:  lease_lost
-- Includes:  base, batches, jobs, workers

local job = held_job(args.id, args.token)
if not job then return refuse('lease_lost') end

local messages, is_full = read_list(key('inbox', job.id), args.after)
if args.close == 'now' or (args.close == 'if_empty' and #messages == 0) then write_job(job, {inbox_closed = 1}) end
return {messages = messages, is_full = is_full}
