-- Reads of things that grow come in batches, so that no call holds Redis for long or outlasts its time-out.
--
-- Includes:  base

local BATCH_BYTES = 256 * 1024

-- `read(n)` gives the nth item, or nothing after the last. An item is a string, or comes with its size.
-- Returns the items, and true if the batch is full, in which case more may follow. The first item always fits.
local function read_batch(most, read)
  local items, bytes = {}, 0
  while #items < most and bytes < BATCH_BYTES do
    local item, size = read(#items + 1)
    if not item then return items, false end
    items[#items + 1] = item
    bytes = bytes + (size or #item)
  end
  return items, true
end

-- A batch of a list, after its first `skipped` items.
local function read_list(name, skipped)
  return read_batch(1000, function(n) return call('LINDEX', name, skipped + n - 1) end)
end
