-- Hands over all the jobs of a worker that is shutting down. This does not count as a crash.
--
-- Arguments: worker
-- Writes:    ready, workers, worker-load, job:ID, guest:ID
-- Reply:     empty
-- Includes:  base, queue, workers

repeat
  local pending = call('XPENDING', key('ready'), GROUP, '-', '+', 100, args.worker)
  for _, row in ipairs(pending) do
    local job = ready_job(row[1])
    if job then hand_over(job) end
    drop_ready_entry(row[1])
  end
until #pending == 0
forget_worker(args.worker)
