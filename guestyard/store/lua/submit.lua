-- Stores a new job, and either queues it or asks for its confirmation.
--
-- once:HASH   "JOB FINGERPRINT": the job that an idempotency key made, and the request that made it
-- secrets:ID  JSON: the job's secrets, until it ends
--
-- Arguments: id
--            owner, account           who submits it, and whose limits it counts against
--            spec, calls              JSON: what it is asked to do, and the calls that it replays
--            image, seconds, needs    its image, its time limit, and what a worker needs to run it
--            secrets?                 JSON: its secrets, by name
--            project?, chat?          its project, and the hash of its chat
--            priority?                high or low
--            newest_in_chat?          the chat's newest job, if it has any, must be this one and be over
--            confirm, question?       never, if_watched or required. Unless never, the question: {id, json}
--            once_key?, fingerprint?  hashes of the idempotency key and of the request
--            other_fingerprint?       another hash that counts as the same request
--            once_while_live?         forget the idempotency key when the job ends
--            only_look?               store nothing. Only `id` and the idempotency key's arguments are needed then
-- Writes:    job:ID, spec:ID, secrets:ID, once:HASH, events:ID, index:STATE:SCOPE, owners,
--            and the job's place in the queues or timers
-- Reply:     {job}. Empty if `only_look` finds none
-- Refusals:  different_body, being_forgotten, conversation_busy, owner_queue_full, author_queue_full, queue_full
-- Includes:  admit, base, jobs, queue, states, usage

-- The job exists if this is a retry of a call whose reply was lost.
if read_job(args.id) then return {show = args.id} end

if args.once_key then
  local id, fingerprint = string.match(call('GET', key('once', args.once_key)) or '', '(%x+) (%x+)')
  if id and read_job(id) then
    local is_same = fingerprint == args.fingerprint or fingerprint == args.other_fingerprint
    return is_same and {show = id} or refuse('different_body')
  end
end
if args.only_look then return end
if is_being_forgotten(args.owner) then return refuse('being_forgotten') end

if args.newest_in_chat then
  local newest = call('ZRANGE', key('index', 'any', 'chat:' .. args.chat), -1, -1)[1]
  local last = newest and read_job(newest)
  if last and (last.id ~= args.newest_in_chat or not FINAL[last.state]) then return refuse('conversation_busy') end
end

local function unstarted(scope)
  return count_jobs('confirming', scope) + count_jobs('queued', scope)
end
local limits, all = rules.limits, unstarted('all')
if all >= limits.queued_per_owner and unstarted('account:' .. args.account) >= limits.queued_per_owner then
  local most = whole(limits.queued_per_owner)
  return args.account == args.owner and refuse('owner_queue_full', most) or refuse('author_queue_full', most)
end
if all >= limits.queued then return refuse('queue_full', whole(limits.queued)) end

local job = {id = args.id}
note_owner(args.owner)
write_job(job, {
  priority = args.priority,
  id = args.id, number = next_number(), created_at = now, owner = args.owner, chat = args.chat,
  image = args.image, project = args.project, confirm = args.confirm, limit_ms = args.seconds * 1000,
  needs = args.needs, account = args.account, once_key = args.once_key, once_while_live = args.once_while_live and 1,
})
call('HSET', key('spec', job.id), 'spec', args.spec, 'calls', args.calls)
if args.secrets then
  call('SET', key('secrets', job.id), args.secrets)
  write_job(job, {has_secrets = 1})
end
if args.once_key then call('SET', key('once', args.once_key), job.id .. ' ' .. args.fingerprint) end

if args.confirm == 'never' then
  if not admit_at_once(job) then enqueue(job) end
else
  local waits = rules.confirm
  local seconds = args.confirm == 'required' and waits.answer_seconds or waits.pickup_seconds
  open_question(job, 'confirming', args.question, seconds)
end
return {show = job.id}
