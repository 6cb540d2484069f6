"""Gathers all that a deployment has stored, to search it for a secret."""

import gzip
import subprocess
import tempfile


async def all_in_redis(yard):
    """Every key of the deployment with its content, as one text."""
    redis, parts = yard.redis, []
    readers = {
        "string": redis.get,
        "hash": redis.hgetall,
        "list": lambda key: redis.lrange(key, 0, -1),
        "set": redis.smembers,
        "zset": lambda key: redis.zrange(key, 0, -1),
        "stream": redis.xrange,
    }
    async for key in redis.scan_iter(f"*{yard.settings.namespace}*", count=1000):
        if (kind := await redis.type(key)) != "none":
            parts += [key, str(await readers[kind](key))]
    return "\n".join(parts)


def git_objects(folder):
    listing = ["git", "-C", folder, "cat-file", "--batch", "--batch-all-objects"]
    return subprocess.run(listing, capture_output=True, check=True).stdout


def all_on_disk(folder):
    """Every file's name and content, with packs and manifests unpacked."""
    parts = []
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(["git", "init", "-q", "--bare", scratch], check=True)
        for path in (each for each in folder.rglob("*") if each.is_file()):
            content = path.read_bytes()
            if path.suffix == ".pack":
                index = ["git", "-C", scratch, "index-pack", "--stdin"]
                subprocess.run(index, input=content, capture_output=True, check=True)
            parts += [bytes(path), gzip.decompress(content) if path.suffix == ".gz" else content]
        return b"\n".join([*parts, git_objects(scratch)]).decode(errors="replace")
