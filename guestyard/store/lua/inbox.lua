-- Gives an attempt a batch of the messages that it has not had. Closing in the same step leaves no gap for
-- one to be lost in.

local job = held_job()
if not job then return refuse('lease_lost') end

local messages, is_full = read_list(key('inbox', job.id), args.after)
if args.close == 'now' or (args.close == 'if_empty' and #messages == 0) then write_job(job, {inbox_closed = 1}) end
return {messages = messages, is_full = is_full}
