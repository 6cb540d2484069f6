-- Workers and their holds on jobs.
--
-- workers         sorted set of worker names, by their last renewal
-- worker-load     hash of worker name to JSON: jobs, max_jobs, abilities
-- transcript:ID   list of JSON entries
--
-- Includes:  base, ending, guests, jobs, queue, states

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

-- A waiting job needs no worker until `wake`. Its guest is paused, unless it is kept for its owner to use.
local function park(job)
  need_no_worker(job)
  if job.kept and not job.hold then return end
  local guest = read_guest(job.guest)
  write_guest(guest, {wanted = 'paused', maybe_paused = 1})
  hand_to_upkeep(guest)
end

local function wake(job)
  if job.ready_entry then return end
  write_guest(read_guest(job.guest), {wanted = 'on', keeper = false})
  call('ZREM', UPKEEP, job.guest)
  need_worker(job)
end

local function freeze(job)
  need_no_worker(job)
  open_question(job, 'waiting', {id = job.hold_id, json = job.hold}, rules.limits.hold_seconds)
  park(job)
end

-- An attempt that is serving visitors keeps the job, so that their connections last.
local function go_on(job)
  move(job, 'running')
  wake(job)
end

-- A kept job that is running only makes its last save, which its time limit does not cover.
local function start_work(job)
  if job.state == 'running' and not job.kept then run_clock(job) end
end

-- Makes a new entry in `ready`, which reaches a waiting worker at once. The old one would wait for its lease to end.
local function hand_over(job)
  if job.outcome then return end
  need_no_worker(job)
  need_worker(job)
end
