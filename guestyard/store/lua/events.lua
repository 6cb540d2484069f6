-- A batch of a job's retained events after the id `after`, with its state and the id of its newest event.

local job = call('HMGET', key('job', args.id), 'state', 'events')
if not job[1] then return refuse('not_found') end

local from = whole(args.after + 1) .. '-0'
local events, is_full = read_batch(args.most, function()
  local row = call('XRANGE', key('events', args.id), from, '+', 'COUNT', 1)[1]
  if not row then return end
  from = '(' .. row[1]
  return row[2][2]
end)
return {events = events, is_full = is_full, state = job[1], newest = job[2]}
