-- Reserves room for an upload, completes it, looks uploads up for a job, lists an owner's, or forgets one.
--
-- upload:ID       hash, with an expiry: owner, bytes, and once it is complete `file` (JSON)
-- uploads:OWNER   set of the owner's uploads, some of which may have expired
--
-- Arguments: action              reserve, complete, use, list or forget
--            owner
--            seconds             how long the uploads are kept from now
--            id?, ids?           the upload, or for use the uploads
--            bytes?              reserve and complete: its size
--            most?, most_bytes?  reserve: the owner's quota
--            file?               complete: its description, as JSON
-- Writes:    upload:ID, uploads:OWNER, expired, owners
-- Reply:     reserve: {room}, or empty if the quota is used up. use: {ID: file}. list: {ID: bytes}.
--            forget: {forgotten}. complete: empty
-- Includes:  base, usage

local owned = key('uploads', args.owner)

local function extend_expiry(id)
  local expiry = after(args.seconds)
  call('PEXPIREAT', key('upload', id), expiry)
  call('ZADD', key('expired'), expiry, 'upload:' .. id)
  if call('PTTL', owned) < args.seconds * 1000 then call('PEXPIREAT', owned, expiry) end
end

local function own_file(id)
  local upload = read_hash(key('upload', id))
  return upload and upload.owner == args.owner and upload.file
end

if args.action == 'reserve' then
  local count, bytes = 0, 0
  for _, id in ipairs(call('SMEMBERS', owned)) do
    local size = call('HGET', key('upload', id), 'bytes')
    if size then count, bytes = count + 1, bytes + tonumber(size) else call('SREM', owned, id) end
  end
  local room = math.min(args.bytes, args.most_bytes - bytes)
  if count >= args.most or room < 0 then return end
  call('HSET', key('upload', args.id), 'owner', args.owner, 'bytes', whole(room))
  call('SADD', owned, args.id)
  extend_expiry(args.id)
  return {room = room}
elseif args.action == 'complete' then
  call('HSET', key('upload', args.id), 'owner', args.owner, 'bytes', whole(args.bytes), 'file', args.file)
  note_owner(args.owner)
  call('SADD', owned, args.id)
  extend_expiry(args.id)
elseif args.action == 'use' then
  local found = {}
  for _, id in ipairs(args.ids) do
    found[id] = own_file(id) or nil
    if found[id] then extend_expiry(id) end
  end
  return found
elseif args.action == 'list' then
  local sizes = {}
  for _, id in ipairs(call('SMEMBERS', owned)) do sizes[id] = call('HGET', key('upload', id), 'bytes') or nil end
  return sizes
elseif args.action == 'forget' and call('SREM', owned, args.id) == 1 then
  call('ZADD', key('expired'), 0, 'upload:' .. args.id)
  return {forgotten = call('DEL', key('upload', args.id)) == 1}
end
