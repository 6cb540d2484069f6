-- Asks a job's worker to join a line, which carries a terminal, a port or the screen: see lines.py.
-- The caller repeats it until a worker has joined.
--
-- Arguments: id
--            line  the name of the API's end
-- Writes:    job:ID, guest:ID, timers, ready
-- Reply:     {}
-- Refusals:  not_found
-- Includes:  base, ending, visits

local job = load_job(args.id)
if not job then return refuse('not_found') end
local refusal = visit(job)
if refusal then return refusal end
if job.token then nudge('line:' .. job.token .. ':' .. args.line) end
return {}
