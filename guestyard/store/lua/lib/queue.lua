-- Where jobs wait: for their project, for a slot, and for a worker.
--
-- project:NAME:OWNER    list of the project's live jobs. Only the first may be in a lane or hold a guest
-- lane:IMAGE:OWNER      stream of jobs that wait for a slot
-- lanes:OWNER           set of the images for which the owner has a lane
-- turns:IMAGE           sorted set of owners with a lane: fewest guests first, then longest wait
-- turns                 set of the images for which anyone has a lane
-- holding:OWNER         set of the owner's jobs that hold a guest
-- ready                 stream, with the group `workers`, of the jobs that need a worker
-- aside:IMAGE NEEDS     sorted set, by number, of queued jobs whose turn came when no worker could use a free slot for them
-- aside                 sorted set of those groups, by when a live worker last had what each needs
-- passed                sorted set, by number, of jobs in `ready` that reached a worker which cannot run them
--
-- Outside project:NAME:OWNER, the owner here is a job's `account`: its own, or the author whom it runs as.

local GROUP = 'workers'
-- A turn's score is guests * TURNS + a rising number, so one range leaves out all owners at their cap.
local TURNS = 2 ^ 36

local function turn_score(owner)
  return whole(call('SCARD', key('holding', owner)) * TURNS + next_number())
end

local function go_to_the_back(owner)
  for _, image in ipairs(call('SMEMBERS', key('lanes', owner))) do
    call('ZADD', key('turns', image), turn_score(owner), owner)
  end
end

local function join_lane(job)
  write_job(job, {lane_entry = call('XADD', key('lane', job.image, job.account), '*', 'job', job.id)})
  if call('SADD', key('lanes', job.account), job.image) == 1 then
    call('ZADD', key('turns', job.image), turn_score(job.account), job.account)
    call('SADD', key('turns'), job.image)
  end
  admission_due = true
end

local function drop_lane_entry(image, owner, entry)
  local lane = key('lane', image, owner)
  call('XDEL', lane, entry)
  if call('XLEN', lane) == 0 then
    call('DEL', lane)
    call('SREM', key('lanes', owner), image)
    call('ZREM', key('turns', image), owner)
    if call('EXISTS', key('turns', image)) == 0 then call('SREM', key('turns'), image) end
  end
end

local function drop_from_aside(group, id)
  call('ZREM', key('aside', group), id)
  if call('EXISTS', key('aside', group)) == 0 then call('ZREM', key('aside'), group) end
end

local function leave_lane(job)
  if job.aside then
    drop_from_aside(job.aside, job.id)
    write_job(job, {aside = false})
  end
  if not job.lane_entry then return end
  drop_lane_entry(job.image, job.account, job.lane_entry)
  write_job(job, {lane_entry = false})
end

-- Lets the jobs behind it go first.
local function set_aside(job)
  leave_lane(job)
  write_job(job, {aside = job.image .. ' ' .. own_needs(job), aside_at = now})
  call('ZADD', key('aside', job.aside), job.number, job.id)
  call('ZADD', key('aside'), 'NX', whole(now), job.aside)
end

local function enqueue(job)
  move(job, 'queued')
  if not job.project or call('RPUSH', key('project', job.project, job.owner), job.id) == 1 then
    join_lane(job)
  end
end

local function leave_project(job)
  if not job.project then return end
  local line = key('project', job.project, job.owner)
  local was_first = call('LINDEX', line, 0) == job.id
  call('LREM', line, 1, job.id)
  local following = was_first and call('LINDEX', line, 0)
  if following then join_lane(read_job(following)) end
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
