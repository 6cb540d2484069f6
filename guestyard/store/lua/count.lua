-- Gives the next number of a counter, starting at 1.
--
-- Arguments: name
-- Writes:    meta
-- Reply:     {count}
-- Includes:  base

return {count = call('HINCRBY', key('meta'), 'count:' .. args.name, 1)}
