-- Does one step of removing an owner's data. Their jobs, uploads and saved agents go through the usual scripts.
--
-- Arguments: owner
--            step        hold: keep new jobs away for a while. drop: a follow-up. finish: remove what is left.
--            step        lent: name the live jobs that count against the owner, such as runs of their saved agents
--            follow_up?  drop: its id
--            removal?    finish: the id for the follow-up that removes the owner's repositories from Gitea
--            seconds?    finish: the longest that a try at a release, and Gitea's work on it, can go on
-- Reads:     holding:OWNER, index:STATE:SCOPE
-- Writes:    meta, follow-up:ID, follow-ups:LANE, usage:OWNER, owners, uploads:OWNER
-- Reply:     for lent {ids}. For finish {gitea} if there is such a follow-up. Otherwise empty
-- Includes:  base, follow_ups, states

local HOLD_SECONDS = 60
local hold = 'forgetting:' .. args.owner

write_meta({[hold] = args.step ~= 'finish' and after(HOLD_SECONDS)})
if args.step == 'lent' then
  -- The caps on an owner's guests and waiting jobs bound their number.
  local ids = call('SMEMBERS', key('holding', args.owner))
  for state in pairs(UNSTARTED) do
    for _, id in ipairs(call('ZRANGE', key('index', state, 'account:' .. args.owner), 0, -1)) do ids[#ids + 1] = id end
  end
  return {ids = ids}
elseif args.step == 'drop' then
  local lane = call('HGET', key('follow-up', args.follow_up), 'lane')
  if lane then drop_follow_up({id = args.follow_up, lane = lane}) end
elseif args.step == 'finish' then
  call('DEL', key('usage', args.owner), key('uploads', args.owner))
  call('ZREM', key('owners'), args.owner)
  call('HINCRBY', key('meta'), 'secrets_deleted', 1)
  if not rules.release_wait_seconds then return end
  -- Twice, because a release that has begun may yet make its repository after the first removal has looked.
  for id, seconds in pairs({[args.removal] = 0, [args.removal .. '-again'] = args.seconds}) do
    call('DEL', key('follow-up', id))
    add_follow_up(id, 'removal', 'release:gitea', {id = ''}, {owner = args.owner, only_empty = seconds > 0})
    call('ZADD', key('follow-ups', 'release:gitea'), after(seconds), id)
  end
  return {gitea = true}
end
