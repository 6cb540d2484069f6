-- Runs `body`, the script proper.

if meta.format and meta.format ~= FORMAT then return cjson.encode(refuse('format', meta.format)) end
if not rules and not args.rules then return cjson.encode(refuse('unconfigured')) end
local result = body() or {}
if admission_due then admit() end
-- Viewed last, so that the caller sees what admission did.
if result.show then result = {job = job_view(read_job(result.show))} end
return cjson.encode(result)
