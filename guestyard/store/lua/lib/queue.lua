-- Where jobs wait: for their project, for a slot, and for a worker.
--
-- project:NAME:OWNER   list of the project's live jobs. Only the first may be in an owner queue or hold a guest
-- lane:IMAGE:OWNER     an owner queue: the stream of the owner's jobs that wait for a slot with this image
-- lane-PRIORITY:IMAGE:OWNER   the same for its jobs of `high` or `low` priority. The three count as one queue
-- lanes:OWNER          set of the images for which the owner has a queue
-- turns:IMAGE          sorted set of the owners with a queue: fewest guests first, then longest wait
-- turns                set of the images for which anyone has a queue
-- holding:OWNER        set of the owner's jobs that hold a guest
-- ready                stream, with the group `workers`, of the jobs that need a worker
-- aside:IMAGE NEEDS    sorted set, by number, of queued jobs that no worker could run when their turn came
-- aside                sorted set of those groups, by when a live worker last had what each needs
-- passed               sorted set, by number, of jobs in `ready` that reached a worker which cannot run them
--
-- Except in project:NAME:OWNER, the owner here is a job's `account`: its own owner, or the author whom it runs as.
-- The keys `lane` and `lanes`, and a job's field `lane_entry` (its entry in its owner queue), keep the names under
-- which releases have stored them. They have nothing to do with the lanes of follow-ups.
--
-- Includes:  base, guests, jobs, needs, states

local GROUP = 'workers'
-- An owner's score in turns:IMAGE is guests * GUEST_WEIGHT + a rising number, so one range of scores leaves out
-- all owners who are at their cap.
local GUEST_WEIGHT = 2 ^ 36

-- A job of normal priority has no `priority`.
local function owner_queue(image, owner, priority)
  return key(priority and 'lane-' .. priority or 'lane', image, owner)
end

local PRIORITIES = {'high', false, 'low'}

-- The first entries of an owner's queue that have its highest priority, and the rank of that, where 1 is the highest.
local function queue_front(image, owner, most)
  for rank, priority in ipairs(PRIORITIES) do
    local entries = call('XRANGE', owner_queue(image, owner, priority), '-', '+', 'COUNT', most)
    if #entries > 0 then return entries, rank end
  end
  return {}, math.huge
end

local function queued_images(owner)
  return key('lanes', owner)
end

local function turn_score(owner)
  return whole(call('SCARD', key('holding', owner)) * GUEST_WEIGHT + next_number())
end

local function go_to_the_back(owner)
  for _, image in ipairs(call('SMEMBERS', queued_images(owner))) do
    call('ZADD', key('turns', image), turn_score(owner), owner)
  end
end

local function join_owner_queue(job)
  local queue = owner_queue(job.image, job.account, job.priority)
  write_job(job, {lane_entry = call('XADD', queue, '*', 'job', job.id)})
  if call('SADD', queued_images(job.account), job.image) == 1 then
    call('ZADD', key('turns', job.image), turn_score(job.account), job.account)
    call('SADD', key('turns'), job.image)
  end
  admission_due = true
end

local function drop_queue_entry(image, owner, priority, entry)
  local queue = owner_queue(image, owner, priority)
  call('XDEL', queue, entry)
  if call('XLEN', queue) > 0 then return end
  call('DEL', queue)
  if #queue_front(image, owner, 1) == 0 then
    call('SREM', queued_images(owner), image)
    call('ZREM', key('turns', image), owner)
    if call('EXISTS', key('turns', image)) == 0 then call('SREM', key('turns'), image) end
  end
end

local function drop_from_aside(group, id)
  call('ZREM', key('aside', group), id)
  if call('EXISTS', key('aside', group)) == 0 then call('ZREM', key('aside'), group) end
end

local function leave_owner_queue(job)
  if job.aside then
    drop_from_aside(job.aside, job.id)
    write_job(job, {aside = false})
  end
  if not job.lane_entry then return end
  drop_queue_entry(job.image, job.account, job.priority, job.lane_entry)
  write_job(job, {lane_entry = false})
end

-- Takes a job that no worker can run yet out of its owner queue, so that the jobs behind it can go first.
local function set_aside(job)
  leave_owner_queue(job)
  write_job(job, {aside = job.image .. ' ' .. own_needs(job), aside_at = now})
  call('ZADD', key('aside', job.aside), job.number, job.id)
  call('ZADD', key('aside'), 'NX', whole(now), job.aside)
end

local function enqueue(job)
  move(job, 'queued')
  if not job.project or call('RPUSH', key('project', job.project, job.owner), job.id) == 1 then
    join_owner_queue(job)
  end
end

local function leave_project(job)
  if not job.project then return end
  local line = key('project', job.project, job.owner)
  local was_first = call('LINDEX', line, 0) == job.id
  call('LREM', line, 1, job.id)
  local following = was_first and call('LINDEX', line, 0)
  if following then join_owner_queue(read_job(following)) end
end

local function leave_slot(job)
  if call('SREM', key('holding', job.account), job.id) == 1 then
    go_to_the_back(job.account)
    admission_due = true
  end
end

local function need_worker(job)
  write_job(job, {ready_entry = call('XADD', key('ready'), '*', 'job', job.id)})
end

local function revoke_token(job)
  if not job.token then return end
  nudge('revoked:' .. job.token)
  write_job(job, {token = false})
  write_guest(read_guest(job.guest), {keeper = false})
end

local function drop_ready_entry(entry)
  call('XACK', key('ready'), GROUP, entry)
  call('XDEL', key('ready'), entry)
end

-- The entry stays in the stream, pending for nobody, until a worker that can run the job claims it.
local function pass_on(job)
  call('XACK', key('ready'), GROUP, job.ready_entry)
  call('ZADD', key('passed'), job.number, job.id)
  write_job(job, {passed_at = now})
end

local function leave_passed(job)
  if not job.passed_at then return end
  call('ZREM', key('passed'), job.id)
  write_job(job, {passed_at = false})
end

local function need_no_worker(job)
  leave_passed(job)
  revoke_token(job)
  if not job.ready_entry then return end
  drop_ready_entry(job.ready_entry)
  write_job(job, {ready_entry = false})
end
