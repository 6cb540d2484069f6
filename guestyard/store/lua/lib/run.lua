-- Runs `body`, the script proper.

if meta.format == '1' then
  if not args.upgrading then return cjson.encode(refuse('old_format')) end
elseif meta.format and meta.format ~= FORMAT then
  return cjson.encode(refuse('format', meta.format))
end
if not (rules or args.configuring or args.upgrading) then return cjson.encode(refuse('unconfigured')) end
-- A full Redis lets a script write only if its first write is of a kind that frees memory.
if args.redis_is_full then call('DEL', key('nothing')) end
local result = body() or {}
if admission_due and not args.redis_is_full then admit() end
-- Viewed last, so that the caller sees what admission did.
if result.show then result = {job = job_view(read_job(result.show))} end
return cjson.encode(result)
