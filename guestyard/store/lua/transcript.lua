-- A batch of a job's transcript, after the first `after` entries.

local entries, is_full = read_list(key('transcript', args.id), args.after)
return {entries = entries, is_full = is_full}
