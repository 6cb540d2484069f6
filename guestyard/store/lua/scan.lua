-- Gives what a search needs to know of a batch of the jobs in one index, newest first. Python does the matching,
-- so a call is short however many jobs there are, and no job needs an index that an earlier version did not write.
--
-- Arguments: state, scope  the index
--            before?       only jobs with a lower number
--            id_prefix?    only jobs whose id starts with this
--            project?      only jobs of this project
--            wanted        which of spec, report and judgement to give, each as a field that is true
-- Reads:     index:STATE:SCOPE, job:ID, spec:ID
-- Reply:     {rows, next?}. A row has id, number, created_at, state and project, and what is wanted if the
--            job shows it. `next` is the `before` of the batch that follows
-- Includes:  base, batches, jobs

-- Each makes a call of about a third of a millisecond. An id that has another start costs no read.
local MOST = (args.id_prefix and #args.id_prefix > 1 and 100) or (args.wanted.spec and 16) or 32
local top = args.before and '(' .. whole(args.before) or '+inf'
local index = key('index', args.state, args.scope)
local ids = call('ZREVRANGEBYSCORE', index, top, '-inf', 'LIMIT', 0, MOST + 1)
local wanted, rows = args.wanted, {}

-- Returns the bytes that it has read.
local function add_row(id)
  if args.id_prefix and string.sub(id, 1, #args.id_prefix) ~= args.id_prefix then return 0 end
  local name = key('job', id)
  local number, created_at, project, state, kept, finished_at =
    unpack(call('HMGET', name, 'number', 'created_at', 'project', 'state', 'kept', 'finished_at'))
  -- The index names an expired job until the next sweep.
  if not number or (args.project and project ~= args.project) then return 0 end
  local has_report = FINAL[state] or kept or finished_at
  local row = {
    id = id, number = number, created_at = created_at, state = state, project = project or nil,
    spec = wanted.spec and call('HGET', key('spec', id), 'spec') or nil,
    report = wanted.report and has_report and call('HGET', name, 'report') or nil,
    judgement = wanted.judgement and has_report and call('HGET', name, 'judgement') or nil,
  }
  rows[#rows + 1] = row
  return #(row.spec or '') + #(row.report or '') + #(row.judgement or '')
end

-- A byte costs more here than in a plain read, since the reply escapes it. So a batch gets an eighth of the bytes.
local read = read_batch(math.min(MOST, #ids), function(n) return ids[n], 8 * add_row(ids[n]) end)
return {rows = rows, next = #ids > #read and whole(tonumber(call('ZSCORE', index, ids[#read]))) or nil}
