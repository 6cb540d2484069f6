-- Gives one of the deployment's secrets.
--
-- Arguments: name
--            fresh  a random value, which becomes the secret if there is none yet
-- Writes:    meta
-- Reply:     {secret}
-- Includes:  base

local field = 'secret:' .. args.name
if not meta[field] then write_meta({[field] = args.fresh}) end
return {secret = meta[field]}
