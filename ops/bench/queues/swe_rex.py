"""SWE-ReX, which is no queue: its worker is its own server, and its sender uploads the file that QUEUE names.

For each line that it reads, the sender prints how long one upload took. In the variant `execute` it runs
`true` in a shell instead.
"""

import asyncio
import filecmp
import logging
import sys
import time
from pathlib import Path

import uvicorn
from swerex import server
from swerex.runtime.abstract import Command, UploadRequest
from swerex.runtime.remote import RemoteRuntime

from ops.bench.queues.program import ADDRESS, QUEUE, VARIANT, main, ready

TOKEN = "for-the-benchmark"


async def work() -> None:
    # As its own command does, but with no log on the standard output.
    server.AUTH_TOKEN = TOKEN
    running = uvicorn.Server(uvicorn.Config(server.app, "127.0.0.1", int(ADDRESS), access_log=False))
    serving = asyncio.create_task(running.serve())
    while not (running.started or serving.done()):
        await asyncio.sleep(0.01)
    ready()
    await serving


async def upload(runtime: RemoteRuntime) -> float:
    target, began = Path(f"{QUEUE}.uploaded"), time.perf_counter()
    await runtime.upload(UploadRequest(source_path=QUEUE, target_path=str(target)))
    seconds = time.perf_counter() - began
    if not filecmp.cmp(QUEUE, target, shallow=False):
        raise RuntimeError("The file arrived changed.")
    target.unlink()
    return seconds


async def execute(runtime: RemoteRuntime) -> float:
    began = time.perf_counter()
    await runtime.execute(Command(command="true", shell=True, check=True))
    return time.perf_counter() - began


async def send() -> None:
    runtime = RemoteRuntime(host="http://127.0.0.1", port=int(ADDRESS), auth_token=TOKEN)
    # It would log each call on the standard output.
    logging.disable()
    ready()
    for _ in sys.stdin:
        print(await (execute if VARIANT == "execute" else upload)(runtime), flush=True)


main(work, send)
