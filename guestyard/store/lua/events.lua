-- Gives a batch of a job's retained events.
--
-- Arguments: id
--            after  the id of the last event that the caller has
--            most   the most events to give
-- Reads:     job:ID, events:ID, live:ID, transcript:ID
-- Reply:     {events, is_full, state, newest}. `newest` is the id of the job's newest event
-- Refusals:  not_found
-- Includes:  base, batches, quotes

local job = call('HMGET', key('job', args.id), 'state', 'events')
if not job[1] then return refuse('not_found') end

local from = whole(args.after + 1) .. '-0'
local events, is_full = read_batch(args.most, function()
  local row = call('XRANGE', key('events', args.id), from, '+', 'COUNT', 1)[1]
  if not row then return end
  from = '(' .. row[1]
  return whole_event(args.id, string.match(row[1], '%d+'), row[2][2])
end)
return {events = events, is_full = is_full, state = job[1], newest = job[2]}
