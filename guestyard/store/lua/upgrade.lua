-- Takes data of format 1 to format 2, which stops every old process from using it. Saves are converted later.
-- The first call gives the time of the last sweep. If the second finds it unchanged, no old process is running.
--
-- Arguments: swept_at?  in the second call: what the first one gave
-- Writes:    meta
-- Reply:     {swept_at} to the first call. Empty once the data is not of format 1
-- Refusals:  old_processes
-- Includes:  base

if meta.format ~= '1' then return end
local swept_at = meta.swept_at or '0'
if not args.swept_at then return {swept_at = swept_at} end
if args.swept_at ~= swept_at then return refuse('old_processes') end
write_meta({format = FORMAT})
