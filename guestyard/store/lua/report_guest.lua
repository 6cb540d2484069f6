-- Records what a guest's keeper has done to it.
--
-- Arguments: id, token
--            change   intent (it is about to be made), made, paused, resumed, failed or gone
--            handle?  with intent: the provider's name for the guest
-- Writes:    guest:ID, spare:INSTANCE:IMAGE, instance:NAME, the guests' upkeep. `gone` frees the slot, and may
--            conclude the job
-- Reply:     empty
-- Refusals:  lease_lost
-- Includes:  base, ending, guests

local REST_SECONDS = 5

local guest = read_guest(args.id)
if not guest then return refuse('lease_lost') end
if guest.keeper ~= args.token and guest.wanted == 'paused' then
  -- The report is from a former keeper. Its pause does no harm, but its resume must be undone.
  if args.change == 'paused' then return end
  if args.change == 'resumed' then hand_to_upkeep(guest) end
end
if guest.keeper ~= args.token then return refuse('lease_lost') end

if args.change == 'intent' then
  write_guest(guest, {handle = args.handle, handle_at = now})
elseif args.change == 'paused' then
  call('ZREM', UPKEEP, guest.id)
elseif args.change == 'resumed' then
  write_guest(guest, {maybe_paused = false})
elseif args.change == 'made' then
  write_guest(guest, {made = 1})
  if not guest.job then
    call('ZREM', UPKEEP, guest.id)
    call('ZADD', spares(guest), whole(now), guest.id)
    admission_due = true
  end
elseif args.change == 'failed' and guest.wanted == 'on' then
  -- Without a rest, a broken image would be made and discarded in a tight loop.
  if call('EXISTS', key('instance', guest.instance)) == 1 then
    call('HSET', key('instance', guest.instance), 'rest_until', after(REST_SECONDS))
  end
  discard(guest)
elseif args.change == 'failed' then
  write_guest(guest, {keeper = false})
  call('ZADD', UPKEEP, after(math.min(REST_SECONDS, rules.lease_seconds / 4)), guest.id)
elseif args.change == 'gone' and guest.wanted == 'off' then
  free_slot(guest)
end
