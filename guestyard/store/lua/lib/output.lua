-- The events with a command's live output. Only the newest are retained.
--
-- output:ID   list of "EVENT BYTES", one for each retained output event
-- job:ID      output_bytes: their sum. Since the last result: live_bytes, the length of the events' texts, and
--             live_parts, with "EVENT:OFFSET" for each text that waits in live:ID
--
-- Includes:  base, jobs, quotes

-- A shorter text takes less room in its event. A result holds no more than 64 kB of output.
local SHORTEST_LIVE, MOST_LIVE_BYTES = 256, 96 * 1024

local function retain(job, id, size)
  call('RPUSH', key('output', job.id), id .. ' ' .. size)
  local kept = tonumber(job.output_bytes or 0) + size
  while kept > math.max(rules.retention.output_bytes, size) do
    local oldest, its_size = string.match(call('LPOP', key('output', job.id)), '(%d+) (%d+)')
    call('XDEL', key('events', job.id), oldest .. '-0')
    call('HDEL', key('live', job.id), oldest)
    kept = kept - tonumber(its_size)
  end
  return kept
end

-- The event's text is the bytes `from` to `to` of its `body`.
local function emit_output(job, body, from, to)
  local offset, length = tonumber(job.live_bytes or 0), to - from + 1
  local waits = length >= SHORTEST_LIVE and offset + length <= MOST_LIVE_BYTES
  local stored = waits and string.sub(body, 1, from - 1) .. LIVE_MARK .. string.sub(body, to + 1)
  local id, size = emit(job, 'output', body, stored)
  if waits then call('HSET', key('live', job.id), id, string.sub(body, from, to)) end
  write_job(job, {
    output_bytes = retain(job, id, size), live_bytes = offset + length,
    live_parts = waits and (job.live_parts or '') .. id .. ':' .. offset .. ' ' or nil,
  })
end

-- A result has become the transcript's entry `number`, and its output starts at the byte `start`. Each waiting text
-- is compared at its own place only, because a guest could print text that makes a search slow.
local function quote_live_output(job, number, entry, start)
  for id, offset in string.gmatch(job.live_parts or '', '(%d+):(%d+)') do
    local text, from = call('HGET', key('live', job.id), id), start + tonumber(offset)
    if text and string.sub(entry, from, from + #text - 1) == text then
      call('HSET', key('live', job.id), id, quote(number, from, from + #text - 1))
    end
  end
  write_job(job, {live_bytes = false, live_parts = false})
end
