-- Gives a batch of the owners' names. First it counts, a batch at a time, the jobs that a version without
-- usage:OWNER has stored.
--
-- Arguments: skip  how many owners earlier batches have given
-- Reads:     index:STATE:SCOPE
-- Writes:    meta, owners, usage:OWNER, job:ID
-- Reply:     {owners}, which is empty after the last. Or {counting} if the call must be repeated
-- Includes:  base, jobs, usage

if meta.counted_to ~= 'all' then
  local index = key('index', 'any', 'all')
  local ids = call('ZRANGEBYSCORE', index, '(' .. (meta.counted_to or '0'), '+inf', 'LIMIT', 0, 25)
  for _, id in ipairs(ids) do
    local job = read_job(id)
    if job then note_owner(job.owner) end
    if job and FINAL[job.state] then count_usage(job) end
  end
  write_meta({counted_to = #ids > 0 and tonumber(call('ZSCORE', index, ids[#ids])) or 'all'})
  return {counting = true}
end
return {owners = call('ZRANGE', key('owners'), args.skip, args.skip + 999)}
