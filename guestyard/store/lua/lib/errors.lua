-- Comes last, and runs all the rest, which the loader has made the function `script`. It sees to it that every
-- error names a line: fakeredis names none for a command that fails. The loader turns that into a file and its line.

-- `error` starts its message with the line at a level of the stack. Level 3 is the function that failed, and
-- level 4 is its caller, which counts if a command failed.
local function with_line(fault)
  if type(fault) == 'string' then return 'ERR ' .. fault end
  local _, line = pcall(error, '', 4)
  -- The text stays in front, because its first word, such as OOM, tells the client the kind of error.
  return (type(fault) == 'table' and fault.err or tostring(fault)) .. ' (at ' .. string.sub(line, 1, -3) .. ')'
end

local ok, reply = xpcall(script, with_line)
return ok and reply or redis.error_reply(reply)
