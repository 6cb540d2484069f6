-- Lists, gets, saves or deletes saved agents, or takes the author off a reserved name.
-- None of these keys expires.
--
-- agent:NAME      hash: name, author, version, updated_at, definition and secrets (JSON), needs, lends.
--                 With no definition, it only reserves a deleted agent's name for its author
-- agents          set of all names
-- agents:AUTHOR   set of one author's names
--
-- Arguments: action              list, get, save, delete or disown
--            author?             list: only this author's agents. disown: whose name it must be
--            name?               the agent, for every action but list
--            writer?, is_admin?  save and delete: who asks
--            definition?         save: the agent, as JSON
--            secrets?            save: its secrets, as JSON. Without this it keeps those that it has
--            needs?              save: what a worker needs to run it
--            lends?              save: what a run may use of the author's, if it runs as the author
--            most?               save: how many agents an author may have
--            keep_name?          delete: reserve the name for its author
-- Reads:     agent:NAME, agents, agents:AUTHOR
-- Writes:    the same, on save, delete and disown, and meta when secrets go
-- Reply:     {agents}, {agent} or {deleted}. Empty if there is no such agent
-- Refusals:  not_the_author, not_yours_to_lend, too_many_agents
-- Includes:  base

local function read_agent(name)
  return read_hash(key('agent', name)) or {}
end

if args.action == 'list' then
  local found = {}
  for _, name in ipairs(call('SMEMBERS', args.author and key('agents', args.author) or key('agents'))) do
    found[#found + 1] = read_agent(name)
  end
  return {agents = found}
end

local name, agent = key('agent', args.name), read_agent(args.name)
if args.action == 'get' then return {agent = agent.definition and agent} end
if args.action == 'disown' then
  -- No owner has an empty name, so it stays reserved until an admin takes or deletes it.
  if agent.author == args.author and not agent.definition then call('HSET', name, 'author', '') end
  return
end

local author = agent.author or args.writer
if author ~= args.writer and not args.is_admin then return refuse('not_the_author') end
if author == '' then author = args.writer end

local function count_deletion()
  if agent.secrets then call('HINCRBY', key('meta'), 'secrets_deleted', 1) end
end

if args.action == 'delete' then
  if not (agent.definition or (agent.author and args.is_admin)) then return end
  count_deletion()
  call('SREM', key('agents'), args.name)
  call('SREM', key('agents', author), args.name)
  call('DEL', name)
  if args.keep_name then call('HSET', name, 'author', author) end
  return {deleted = true}
end

if author ~= args.writer and args.lends and args.lends ~= agent.lends then return refuse('not_yours_to_lend') end
if not agent.definition and call('SCARD', key('agents', author)) >= args.most then
  return refuse('too_many_agents', whole(args.most))
end
local secrets = args.secrets or agent.secrets
if secrets == '{}' or not args.lends then secrets = nil end
if secrets ~= agent.secrets then count_deletion() end
if agent.definition ~= args.definition or secrets ~= agent.secrets then
  write_hash(name, agent, {
    name = args.name, author = author, version = tonumber(agent.version or 0) + 1, updated_at = now,
    definition = args.definition, lends = args.lends or false, needs = args.needs, secrets = secrets or false,
  })
end
call('SADD', key('agents'), args.name)
call('SADD', key('agents', author), args.name)
return {agent = agent}
