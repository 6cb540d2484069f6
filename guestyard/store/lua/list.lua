-- A page of one index, newest first, below the job number `before`.

local index = key('index', args.state, args.scope)
local top = args.before and '(' .. whole(args.before) or '+inf'
local rows = call('ZREVRANGEBYSCORE', index, top, '-inf', 'WITHSCORES', 'LIMIT', 0, args.limit + 1)
local page = {jobs = {}}
for i = 1, math.min(#rows, args.limit * 2), 2 do
  local job = read_job(rows[i])
  if job then page.jobs[#page.jobs + 1] = job_view(job) end
end
if #rows > args.limit * 2 then page.next = whole(tonumber(rows[args.limit * 2])) end
return page
