"""Reads what a process or Redis uses. Linux only."""

import os
import platform
import re
from contextlib import suppress
from pathlib import Path

from tests.rig.redis_server import RedisServer


def hardware(redis: RedisServer) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    software = f"Python {platform.python_version()}, Redis {redis.client.info('server')['redis_version']}"
    return f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}, {software}"


def megabytes(pid: int | str, field: str = "VmRSS") -> float:
    found = re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 / 10**6 if found else 0


def peak_megabytes(pid: int) -> float:
    return megabytes(pid, "VmHWM")


def forget_peak(pid: int) -> None:
    Path(f"/proc/{pid}/clear_refs").write_text("5")


def git_megabytes(pid: int | str) -> float:
    """Of all the git processes that this one has started."""
    total = 0.0
    with suppress(OSError):
        for child in " ".join(
            each.read_text() for each in Path(f"/proc/{pid}/task").glob("*/children")
        ).split():
            if Path(f"/proc/{child}/comm").read_text().startswith("git"):
                total += megabytes(child) + git_megabytes(child)
    return total


def busy_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def open_files(pid: int) -> list[str]:
    names = []
    for entry in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(OSError):
            names.append(os.readlink(entry))
    return names


def connections_to(port: int, pid: int) -> int:
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    sockets = {f"socket:[{row[9]}]" for row in rows if row[2].endswith(f":{port:04X}")}
    return len(sockets.intersection(open_files(pid)))


def redis_busy_seconds(redis: RedisServer) -> float:
    info = redis.client.info("cpu")
    return info["used_cpu_sys"] + info["used_cpu_user"]


def redis_key_bytes(redis: RedisServer) -> int:
    """Of all keys, as Redis has allocated them."""
    return sum(redis.client.memory_usage(key, samples=0) or 0 for key in redis.client.scan_iter())


def redis_megabytes(redis: RedisServer) -> float:
    """Without the buffers of its clients and its append-only file."""
    memory = redis.client.info("memory")
    return (memory["used_memory"] - memory["mem_clients_normal"] - memory["mem_aof_buffer"]) / 10**6
