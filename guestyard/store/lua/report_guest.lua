-- What a guest's keeper reports. The keeper is the job's attempt, or the worker that took the chore.

local REST_SECONDS = 5

local guest = read_guest(args.id)
if not guest then return refuse('lease_lost') end
if guest.keeper ~= args.token and guest.wanted == 'paused' then
  -- From a former keeper: a pause is still wanted, and a resume must be undone.
  if args.change == 'paused' then return end
  if args.change == 'resumed' then hand_to_upkeep(guest) end
end
if guest.keeper ~= args.token then return refuse('lease_lost') end

if args.change == 'intent' then
  write_guest(guest, {handle = args.handle, handle_at = now})
elseif args.change == 'paused' then
  call('ZREM', key('chores'), guest.id)
elseif args.change == 'resumed' then
  write_guest(guest, {maybe_paused = false})
elseif args.change == 'made' then
  write_guest(guest, {made = 1})
  if not guest.job then
    call('ZREM', key('chores'), guest.id)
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
  call('ZADD', key('chores'), after(math.min(REST_SECONDS, rules.lease_seconds / 4)), guest.id)
elseif args.change == 'gone' and guest.wanted == 'off' then
  free_slot(guest)
end
