-- Kept jobs: those whose guest stays after the report.
--
-- A kept job is `waiting`. Its field `kept` is the state in which it will end, whatever ends it, and it has its
-- `reason` and `report` already. `kept_question` is its question, which a hold replaces for a while. `rounds` counts
-- the times that a message has sent it back to work, and `earlier` is JSON: what it had spent before the last of them.
--
-- Includes:  base, ending, jobs, states, workers

local function open_kept_question(job)
  local question = {id = cjson.decode(job.kept_question).id, json = job.kept_question}
  open_question(job, 'waiting', question, rules.limits.keep_seconds)
end

local function settle_ending(job, outcome)
  write_job(job, {
    kept = outcome.state,
    reason = outcome.reason, report = outcome.report .. loose_ends(job), exit_code = outcome.exit_code,
  })
end

local function keep(job, outcome, question)
  settle_ending(job, outcome)
  write_job(job, {kept_question = question.json})
  open_kept_question(job)
end

-- An attempt ends the job, because the save that follows a plain `stop` has only seconds.
local function end_keeping(job)
  write_job(job, {finishing = 1})
  go_on(job)
  write_job(job, {status = 'Saving the files'})
end

-- For a job that was asked to finish just as it was to be kept. Its visitors were still welcome during its last save,
-- so it needs another.
local function end_without_keeping(job, outcome)
  settle_ending(job, outcome)
  write_job(job, {finishing = 1})
  stop_clock(job)
  hand_over(job)
end

-- The report no longer stands, and each of the job's limits counts from here.
local function send_back_to_work(job)
  local round_ms = tonumber(job.round_ms or job.limit_ms)
  write_job(job, {
    kept = false, kept_question = false, reason = false, report = false, exit_code = false, judgement = false,
    inbox_closed = false, crashes = false, round_ms = round_ms, limit_ms = seconds_run(job) * 1000 + round_ms,
    rounds = tonumber(job.rounds or 0) + 1,
    earlier = cjson.encode({steps = job.steps or '0', total_tokens = job.total_tokens or '0', cost = job.cost or '0'}),
  })
  if not job.hold then go_on(job) end
end

-- After a hold. The attempt only resumes the guest.
local function keep_again(job)
  open_kept_question(job)
  wake(job)
end
