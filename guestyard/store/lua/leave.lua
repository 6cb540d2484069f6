-- A worker that is shutting down hands over all that it holds. This counts as no crash.

repeat
  local pending = call('XPENDING', key('ready'), GROUP, '-', '+', 100, args.worker)
  for _, row in ipairs(pending) do
    local job = ready_job(row[1])
    if job then hand_over(job) end
    drop_ready_entry(row[1])
  end
until #pending == 0
forget_worker(args.worker)
