-- Records the path by which a worker reaches a guest. It is a hint for the next worker, which checks it, and a fact
-- for operators. So it needs no token.
--
-- Arguments: id
--            address?  where the guest can be dialled, if it has such an address
--            advice?   why it is reached through its guest agent, and how to mend that. Absent if it is dialled
-- Writes:    guest:ID, instance:NAME
-- Reply:     empty
-- Includes:  base, guests

local guest = read_guest(args.id)
if not guest then return end
local link = args.advice and 'agent' or 'direct'
write_guest(guest, {link = link, address = args.address or false})

local name = key('instance', guest.instance)
local survey = read_hash(name)
if survey then write_hash(name, survey, {link = link, link_advice = args.advice or false}) end
