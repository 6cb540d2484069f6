local found = {}
for _, id in ipairs(call('SMEMBERS', key('guests', args.instance))) do
  found[#found + 1] = guest_view(read_guest(id))
end
return {deployment = meta.deployment, guests = found}
