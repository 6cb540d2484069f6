-- Gives a batch of the jobs in one index, newest first.
--
-- Arguments: state, scope  the index
--            limit         the most jobs to give
--            before?       only jobs with a lower number
-- Reads:     index:STATE:SCOPE, job:ID, spec:ID
-- Reply:     {jobs, next?}. `next` is the `before` of the batch that follows
-- Includes:  base, batches, jobs, view

local index = key('index', args.state, args.scope)
local top = args.before and '(' .. whole(args.before) or '+inf'
local rows = call('ZREVRANGEBYSCORE', index, top, '-inf', 'WITHSCORES', 'LIMIT', 0, args.limit + 1)

local function size_of(view)
  local bytes = #view.spec
  for field, value in pairs(view.record) do bytes = bytes + #field + #value end
  return bytes
end

local page = {jobs = {}}
local ids = read_batch(math.min(args.limit, #rows / 2), function(n)
  local id = rows[2 * n - 1]
  -- The index names an expired job until the next sweep.
  local job = read_job(id)
  if not job then return id end
  local view = job_view(job)
  page.jobs[#page.jobs + 1] = view
  return id, size_of(view)
end)
if #rows > 2 * #ids then page.next = whole(tonumber(rows[2 * #ids])) end
return page
