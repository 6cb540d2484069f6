"""The rights that Guestyard's Redis user needs, and a check of them that changes nothing.

Redis does not undo a script that it stops halfway, so a missing right must be found before any script runs.
"""

import json

from redis.asyncio import Redis

# Every command that the store sends, with arguments of the right shape. KEY is any key of the namespace.
COMMANDS = (
    *("PING", "TIME", "INFO"),
    *("DEL KEY", "EXISTS KEY", "GET KEY", "SET KEY 1", "PEXPIREAT KEY 1", "PTTL KEY"),
    *("HDEL KEY 1", "HEXISTS KEY 1", "HGET KEY 1", "HGETALL KEY", "HMGET KEY 1", "HSET KEY 1 1"),
    *("HINCRBY KEY 1 1", "HINCRBYFLOAT KEY 1 1"),
    *("LINDEX KEY 1", "LPOP KEY", "LREM KEY 1 1", "RPUSH KEY 1"),
    *("SADD KEY 1", "SCARD KEY", "SISMEMBER KEY 1", "SMEMBERS KEY", "SREM KEY 1"),
    *("ZADD KEY 1 1", "ZCARD KEY", "ZCOUNT KEY 1 1", "ZRANK KEY 1", "ZREM KEY 1", "ZSCORE KEY 1"),
    "ZSCAN KEY 0",
    *("ZRANGE KEY 1 1", "ZRANGEBYSCORE KEY 1 1", "ZREMRANGEBYSCORE KEY 1 1", "ZREVRANGEBYSCORE KEY 1 1"),
    *("XACK KEY 1 1", "XADD KEY * 1 1", "XDEL KEY 1", "XLEN KEY", "XPENDING KEY 1", "XRANGE KEY - +"),
    *("XAUTOCLAIM KEY 1 1 1 1", "XCLAIM KEY 1 1 1 1", "XREADGROUP GROUP 1 1 STREAMS KEY >"),
    *("XGROUP CREATE KEY 1 1", "XGROUP DELCONSUMER KEY 1 1"),
    *("PUBLISH NAMESPACE:events:* 1", "PUBLISH NAMESPACE:nudges 1"),
    *("PSUBSCRIBE NAMESPACE:events:*", "PSUBSCRIBE NAMESPACE:nudges"),
    *("SPUBLISH NAMESPACE:events:line:* 1", "SSUBSCRIBE NAMESPACE:events:line:*"),
)

_CHECK = """
local refused = {}
for number, command in ipairs(cjson.decode(ARGV[1])) do
  if not redis.acl_check_cmd(unpack(command)) then refused[#refused + 1] = number - 1 end
end
return refused
"""


def acl_rule(namespace: str) -> str:
    """A rule that works. PSUBSCRIBE needs each of its patterns listed as it is."""
    channels = f"&{namespace}:events:* &{namespace}:nudges"
    return f"~{namespace}:* {channels} +@all -@admin -@dangerous +info"


async def refused_commands(redis: Redis, namespace: str) -> list[str]:
    """Each by its name, with its key or channel. Raises NoPermissionError if the user cannot run scripts."""
    commands = [
        each.replace("KEY", "NAMESPACE:*").replace("NAMESPACE", namespace).split() for each in COMMANDS
    ]
    # Not only when Redis lacks the script, because the right to load one is needed too.
    sha = await redis.script_load(_CHECK)
    refused = [
        commands[number] for number in await redis.execute_command("EVALSHA", sha, 0, json.dumps(commands))
    ]
    return [" ".join(word for word in command if word.isupper() or ":" in word) for command in refused]
