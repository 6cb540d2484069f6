"""Runs the benchmarks, or the named ones, on one Redis. Exits with 1 if a target is missed."""

import argparse
import asyncio
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from guestyard.common.logs import configure_logs
from guestyard_cli.commands.roles import allow_many_sockets
from ops.bench.meters import hardware
from ops.bench.site import Site
from ops.bench.table import Table
from tests.rig.redis_server import RedisServer

MEASURES = (
    "pickup",
    "recovery",
    "first_command",
    "steps",
    "own_agent",
    "backlog",
    "search",
    "live_jobs",
    "strays",
    "step_size",
    "watchers",
    "flood",
    "expiry",
    "attachment",
    "one_edit",
    "files",
    "storage",
    "one_download",
    "project_memory",
    "sizing",
    "proxy",
    "forward",
    "neighbours",
    "proxmox",
    "vms",
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(MEASURES))
    parser.add_argument(
        "--tiny", action="store_true", help="only see that they run: small, and with no peers"
    )
    options, table = parser.parse_args(), Table()
    if unknown := set(options.names) - set(MEASURES):
        parser.error(f"there is no measure {min(unknown)}; use: {', '.join(MEASURES)}")
    configure_logs("error")
    allow_many_sockets()
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        redis = RedisServer(Path(folder, "redis")).start()
        try:
            print(hardware(redis))
            for name in options.names or MEASURES:
                module = import_module(f"ops.bench.measures.{name}")
                with table.section(name, module.__doc__.partition("\n")[0]):
                    asyncio.run(module.measure(Site(Path(folder), redis, table, options.tiny)))
                redis.client.flushall()
        finally:
            redis.kill()
    sys.exit(table.missed and not options.tiny)


if __name__ == "__main__":
    main()
