-- Workers and their holds on jobs.
--
-- workers         sorted set of worker names, by their last renewal
-- worker-load     hash of worker name to JSON: jobs, max_jobs, abilities
-- transcript:ID   list of JSON entries
--
-- Includes:  base, ending, guests, queue, states

local function forget_worker(name)
  call('XGROUP', 'DELCONSUMER', key('ready'), GROUP, name)
  call('ZREM', key('workers'), name)
  call('HDEL', key('worker-load'), name)
end

-- The job, if the caller's token still holds it.
local function held_job(id, token)
  local job = load_job(id)
  return job and job.token == token and job or nil
end

local function ready_job(entry)
  local row = call('XRANGE', key('ready'), entry, entry)[1]
  return row and load_job(row[2][2])
end

-- The job keeps its guest, paused, and needs no worker until `go_on`.
local function wait_for_person(job, question, seconds)
  need_no_worker(job)
  open_question(job, 'waiting', question, seconds)
  local guest = read_guest(job.guest)
  write_guest(guest, {wanted = 'paused', maybe_paused = 1})
  hand_to_upkeep(guest)
end

local function freeze(job)
  wait_for_person(job, {id = job.hold_id, json = job.hold}, rules.limits.hold_seconds)
end

local function go_on(job)
  write_guest(read_guest(job.guest), {wanted = 'on', keeper = false})
  call('ZREM', UPKEEP, job.guest)
  move(job, 'running')
  need_worker(job)
end

-- Makes a new entry in `ready`, which reaches a waiting worker at once. The old one would wait for its lease to end.
local function hand_over(job)
  if job.outcome then return end
  need_no_worker(job)
  need_worker(job)
end
