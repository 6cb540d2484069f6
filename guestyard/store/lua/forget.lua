-- Does one step of removing an owner's data. Their jobs, uploads and saved agents go through the usual scripts.
--
-- Arguments: owner
--            step        hold: keep new jobs away for a while. drop: a follow-up. finish: remove what is left
--            follow_up?  drop: its id
--            removal?    finish: the id for the follow-up that removes the owner's repositories from Gitea
-- Writes:    meta, follow-up:ID, usage:OWNER, owners, uploads:OWNER
-- Reply:     for finish {gitea} if there is such a follow-up. Otherwise empty
-- Includes:  base, follow_ups

local HOLD_SECONDS = 60
local hold = 'forgetting:' .. args.owner

write_meta({[hold] = args.step ~= 'finish' and after(HOLD_SECONDS)})
if args.step == 'drop' then
  local lane = call('HGET', key('follow-up', args.follow_up), 'lane')
  if lane then drop_follow_up({id = args.follow_up, lane = lane}) end
elseif args.step == 'finish' then
  call('DEL', key('usage', args.owner), key('uploads', args.owner))
  call('ZREM', key('owners'), args.owner)
  call('HINCRBY', key('meta'), 'secrets_deleted', 1)
  if not rules.release_wait_seconds then return end
  call('DEL', key('follow-up', args.removal))
  add_follow_up(args.removal, 'removal', 'release:gitea', {id = ''}, {owner = args.owner})
  return {gitea = true}
end
