"""The guest agent's routes: each is several steps with a real qemu-ga, and mangles text as Proxmox does."""

import asyncio
import base64
import json
import random
import time
from contextlib import asynccontextmanager, suppress

from tests.rig.proxmox.routing import FLAG, NUMBER, TEXT, VM, Refusal, on_vm, optional, route

# A real agent sleeps this long whenever Proxmox reconnects, which it does for every step.
STEP_SECONDS = 0.1
PING_SECONDS = 3
ANSWER_SECONDS = 5
MAX_READ = 2**24
READ_STEP = 2**20
UNRESTRICTED = "VM.GuestAgent.Unrestricted"


class Link:
    """One connection to an agent, made anew after any step that failed."""

    def __init__(self, path):
        self._path = path
        self._reader = self._writer = None
        self.lock = asyncio.Lock()

    async def ask(self, command, arguments):
        try:
            if self._writer is None or self._reader.at_eof():
                await self._connect()
            self._send(command, arguments)
            return json.loads(await self._reader.readuntil(b"\n"))
        except BaseException:
            self.close()
            raise

    def close(self):
        if self._writer:
            self._writer.close()
        self._writer = None

    def _send(self, command, arguments):
        self._writer.write(json.dumps({"execute": command, "arguments": arguments}).encode() + b"\n")

    async def _connect(self):
        self.close()
        self._reader, self._writer = await asyncio.open_unix_connection(self._path, limit=2 * MAX_READ)
        number = random.getrandbits(31)
        self._writer.write(b"\xff")
        self._send("guest-sync-delimited", {"id": number})
        while str(number).encode() not in await self._reader.readuntil(b"\n"):
            pass


async def _answer(pve, vm, command, arguments, seconds):
    """None if the agent is silent."""
    pve.agent_steps += 1
    if pve.delays:
        await asyncio.sleep(STEP_SECONDS)
    if vm.paused or time.monotonic() < vm.deaf_until:
        await asyncio.sleep(seconds if pve.delays else 0.02)
        return None
    with suppress(OSError, EOFError, ValueError):
        async with asyncio.timeout(seconds):
            return await vm.link.ask(command, arguments)
    return None


@asynccontextmanager
async def _agent(pve, given):
    vm = pve.vm(given)
    if str(vm.config.get("agent", 0)).split(",")[0] not in ("1", "enabled=1"):
        raise Refusal("No QEMU guest agent configured")
    if not vm.running:
        raise Refusal(f"VM {vm.vmid} is not running")

    async def step(command, **arguments):
        answer = await _answer(pve, vm, command, arguments, ANSWER_SECONDS)
        if answer is None:
            kind = "qga" if pve.version == 9 else "qmp"
            raise Refusal(f"VM {vm.vmid} {kind} command '{command}' failed - got timeout")
        if "error" in answer:
            raise Refusal(f"Agent error: {answer['error']['desc']}")
        return answer["return"]

    vm.link = vm.link or Link(vm.machine.agent_socket)
    with pve.counted(f"agent calls {vm.node}"):
        async with pve.api_worker(vm.node), vm.link.lock:
            if await _answer(pve, vm, "guest-ping", {}, PING_SECONDS) is None:
                raise Refusal("QEMU guest agent is not running")
            yield step


def _agent_route(method, action, narrower, parameters=None, **more):
    check = on_vm(*([f"VM.GuestAgent.{narrower}"] if narrower else []), UNRESTRICTED)
    return route(method, f"{VM}/agent/{action}", check, parameters, check_on_8=on_vm("VM.Monitor"), **more)


def _encoded(text):
    try:
        return base64.b64encode(text.encode("latin-1")).decode()
    except UnicodeError:
        raise Refusal("Wide character in subroutine entry") from None


def _decoded(data):
    return base64.b64decode(data).decode("latin-1")


def _hang_unless_ascii(pve, given, *words):
    if not "".join(words).isascii():
        pve.vm(given).deaf_until = float("inf")


@_agent_route("POST", "ping", "Audit")
async def ping(pve, given):
    async with _agent(pve, given) as step:
        return {"result": await step("guest-ping")}


@_agent_route("GET", "network-get-interfaces", "Audit")
async def interfaces(pve, given):
    async with _agent(pve, given) as step:
        return {"result": await step("guest-network-get-interfaces")}


@_agent_route(
    "POST", "exec", None, {"command": {"type": "array"}, "input-data": optional(TEXT, maxLength=65536)}
)
async def execute(pve, given):
    path, *words = given["command"]
    arguments = {"path": path, "arg": words, "capture-output": True}
    if "input-data" in given:
        arguments["input-data"] = _encoded(given["input-data"])
    async with _agent(pve, given) as step:
        _hang_unless_ascii(pve, given, path, *words)
        return await step("guest-exec", **arguments)


@_agent_route("GET", "exec-status", None, {"pid": NUMBER})
async def exec_status(pve, given):
    async with _agent(pve, given) as step:
        status = await step("guest-exec-status", pid=given["pid"])
    return {key: _decoded(value) if key.endswith("-data") else int(value) for key, value in status.items()}


@_agent_route(
    "POST", "file-write", "FileWrite", {"file": TEXT, "content": TEXT | {"maxLength": 61440}, "encode": FLAG}
)
async def file_write(pve, given):
    content = _encoded(given["content"]) if given.get("encode", 1) else given["content"]
    async with _agent(pve, given) as step:
        _hang_unless_ascii(pve, given, given["file"])
        handle = await step("guest-file-open", path=given["file"], mode="wb")
        await step("guest-ping")
        await step("guest-file-write", handle=handle, **{"buf-b64": content})
        await step("guest-ping")
        await step("guest-file-close", handle=handle)


@_agent_route(
    "GET",
    "file-read",
    "FileRead",
    {"file": TEXT, "count": optional(NUMBER, minimum=1, maximum=MAX_READ)},
    absent_on_8=["count"],
)
async def file_read(pve, given):
    content, at_end, count = "", False, given.get("count", MAX_READ)
    async with _agent(pve, given) as step:
        _hang_unless_ascii(pve, given, given["file"])
        handle = await step("guest-file-open", path=given["file"])
        while len(content) < count and not at_end:
            piece = await step("guest-file-read", handle=handle, count=min(READ_STEP, count - len(content)))
            content, at_end = content + _decoded(piece["buf-b64"]), piece["eof"]
        await step("guest-file-close", handle=handle)
    return {"content": content, "bytes-read": len(content)} | ({} if at_end else {"truncated": 1})
