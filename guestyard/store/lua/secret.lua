-- Gives the deployment's secret of this name. The first caller's `fresh` one is kept in meta, as secret:NAME.

local field = 'secret:' .. args.name
if not meta[field] then write_meta({[field] = args.fresh}) end
return {secret = meta[field]}
