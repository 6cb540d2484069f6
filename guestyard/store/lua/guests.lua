-- Gives every guest in the ledger.
--
-- Arguments: none
-- Reads:     guests, guest:ID
-- Reply:     {deployment, guests}
-- Includes:  base, guests

local found = {}
for _, id in ipairs(call('SMEMBERS', key('guests'))) do
  found[#found + 1] = guest_view(read_guest(id))
end
return {deployment = meta.deployment, guests = found}
