-- Ends an attempt with an outcome, a question, a lost guest or a crash.

local job = held_job()
if not job then return refuse('lease_lost') end

-- The caller knows that its token ends here, so it is not told.
write_job(job, {token = false})
write_guest(read_guest(job.guest), {keeper = false})

if args.outcome then
  local outcome = args.outcome
  stop(job, outcome.state, outcome.reason, outcome.report, outcome.exit_code)
elseif args.question then
  need_no_worker(job)
  open_question(job, 'waiting', args.question, rules.limits.question_seconds)
  local guest = read_guest(job.guest)
  write_guest(guest, {wanted = 'paused', maybe_paused = 1})
  hand_to_upkeep(guest)
elseif args.guest_lost then
  lose_guest(job, args.guest_lost)
else
  count_crash(job, 'crashed', args.crash)
  hand_over(job)
end
