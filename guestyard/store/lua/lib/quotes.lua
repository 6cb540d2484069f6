-- A stored event does not repeat a long text that the transcript has. In its place is a mark, made with bytes that JSON
-- cannot hold. A mark stands for exact bytes, so readers get the event as it was.
--
--   \1ENTRY:FROM:TO\1   a quote: those bytes of that transcript entry, all counted from 1
--   \2                  the value in live:ID under the event's id
--
-- live:ID   hash of an output event's id to its text. The text comes before the call's result, and a stream's entries
--           cannot be changed, so it waits here until a quote of the result takes its place
--
-- Includes:  base

local LIVE_MARK = '\2'

local function quote(entry, from, to)
  return string.format('\1%d:%d:%d\1', entry, from, to)
end

-- Puts `replacement(entry, from, to)` in the place of each quote.
local function replace_quotes(text, replacement)
  local first = string.find(text, '\1', 1, true)
  if not first then return text end
  return string.sub(text, 1, first - 1) .. string.gsub(string.sub(text, first), '\1(%d+):(%d+):(%d+)\1', replacement)
end

-- A stored event as clients see it, and how many bytes were read for it.
local function whole_event(job_id, event_id, stored)
  local event, entries, bytes = stored, {}, 0
  local at = string.find(event, LIVE_MARK, 1, true)
  if at then
    event = string.sub(event, 1, at - 1) .. call('HGET', key('live', job_id), event_id) .. string.sub(event, at + 1)
  end
  event = replace_quotes(event, function(number, from, to)
    if not entries[number] then
      entries[number] = call('LINDEX', key('transcript', job_id), tonumber(number) - 1)
      bytes = bytes + #entries[number]
    end
    return string.sub(entries[number], tonumber(from), tonumber(to))
  end)
  return event, math.max(bytes, #event)
end
