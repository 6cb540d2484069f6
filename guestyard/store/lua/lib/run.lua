-- Comes after every script, which the loader has made the function `body`. Checks that the stored data can be used,
-- runs the script, runs admission if the script has made that due, and gives the reply as JSON.
-- A script that returns {show = ID} replies with {job}, that job's view.
--
-- Arguments: configuring?    the script writes the rules, so it runs without them
--            upgrading?      the script also runs on data of format 1
--            redis_is_full?  see base.lua
-- Refusals:  format, old_format, unconfigured
-- Includes:  admit, base, jobs, view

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
-- The job is read last, so that the caller sees what admission did.
if result.show then result = {job = job_view(read_job(result.show))} end
return cjson.encode(result)
