-- The views of several jobs at once.
--
-- Includes:  batches, jobs, view

-- A view takes several reads, so a page of jobs comes in several calls.
local MOST_VIEWS = 10

local function size_of(view)
  local bytes = #view.spec
  for field, value in pairs(view.record) do bytes = bytes + #field + #value end
  return bytes
end

-- A batch from the first `most` of these ids. Returns the views, and how many of the ids they account for.
local function job_views(ids, most)
  local views = {}
  local read = read_batch(math.min(most, MOST_VIEWS, #ids), function(n)
    -- An index names an expired job until the next sweep.
    local job = read_job(ids[n])
    if not job then return ids[n] end
    views[#views + 1] = job_view(job)
    return ids[n], size_of(views[#views])
  end)
  return views, #read
end
