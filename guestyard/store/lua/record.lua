-- Stores an attempt's transcript entries, events and counters, all or nothing. The first write makes the job `running`.
--
-- Arguments: id, token
--            write           this write's number within the attempt
--            after?          the number of the last write that was acknowledged
--            entries         JSON for the transcript
--            needs           what a worker needs to read those entries
--            result?         {entry, from}: which of them holds a command's output, and from which byte
--            events          [{type, json, from?, to?}]. The JSON may quote `entries`. Output has its text's place
--            counts          amounts to add to fields of the job
--            progress        the job has made progress, so its count of crashes starts again
--            status?         the job's new status line
--            clock?          stop or run
--            output_at?      CALL:OFFSET, how much of a call's output has been published
--            helping?        whether a helper is at work
--            messages_read?  how many of the owner's messages the agent has read
--            answer?         {call, json, bytes}: the answer to a call of the owner's, and the job's new call_bytes
-- Writes:    job:ID, transcript:ID, events:ID, output:ID, live:ID, calls:ID, timers. The first also
--            index:STATE:SCOPE and metrics, and pauses the guest of a job that is held
-- Reply:     {seconds_left, messages}, or {behind} if earlier writes must be sent again
-- Refusals:  lease_lost
-- Includes:  base, calls, jobs, metrics, needs, output, quotes, states, workers

local job = held_job(args.id, args.token)
if not job then return refuse('lease_lost') end

local function standing()
  return {seconds_left = seconds_left(job), messages = tonumber(job.messages or 0)}
end

local function emit_quoting(event, numbers)
  local body = replace_quotes(event.json, function(entry, from, to)
    return string.sub(args.entries[tonumber(entry)], tonumber(from), tonumber(to))
  end)
  emit(job, event.type, body, replace_quotes(event.json, function(entry, from, to)
    return quote(numbers[tonumber(entry)], tonumber(from), tonumber(to))
  end))
end

-- Writes are numbered, so one whose reply was lost can be sent again.
if args.write <= tonumber(job.writes) then return standing() end
-- A fail-over has lost writes that were acknowledged. They must come first, or the transcript has a hole.
if args.after and args.after > tonumber(job.writes) then return {behind = true} end
write_job(job, {
  writes = args.write, output_at = args.output_at, helping = args.helping and 1, messages_read = args.messages_read,
})
if args.progress then write_job(job, {crashes = 0, progress_ms = seconds_run(job) * 1000}) end

if job.state == 'starting' then
  observe('guest_start', job.moved_at)
  write_job(job, {moving_files_until = false})
  move(job, 'running')
  run_clock(job)
  if job.hold then
    freeze(job)
    return refuse('lease_lost')
  end
end
if args.clock then (args.clock == 'stop' and stop_clock or run_clock)(job) end
for _, need in ipairs(args.needs) do
  if not has(own_needs(job), need) then write_job(job, {needs = job.needs .. ' ' .. need}) end
end
local numbers = {}
for i, entry in ipairs(args.entries) do numbers[i] = call('RPUSH', key('transcript', job.id), entry) end
local result = args.result
if result then quote_live_output(job, numbers[result.entry], args.entries[result.entry], result.from) end
for field, amount in pairs(args.counts) do call('HINCRBYFLOAT', key('job', job.id), field, amount) end
for _, event in ipairs(args.events) do
  if event.type == 'output' then
    emit_output(job, event.json, event.from, event.to)
  else
    emit_quoting(event, numbers)
  end
end
if args.status and args.status ~= job.status then
  write_job(job, {status = args.status})
  emit(job, 'status', cjson.encode({text = args.status}))
end
if args.answer then
  write_job(job, {call_bytes = args.answer.bytes})
  answer_call(job, args.answer.call, args.answer.json)
end
return standing()
