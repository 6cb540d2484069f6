"""HTTPS as pveproxy speaks it, with the error text in the reason phrase, and the faults of a real network."""

import asyncio
import json
import random
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import parse_qs, unquote

from tests.rig.proxmox import agent_routes, console_routes, life_routes, read_routes  # noqa: F401
from tests.rig.proxmox.cluster import TOKEN_ID
from tests.rig.proxmox.routing import Refusal, authorize, find_route, validate

IDLE_SECONDS = 5
LATE_SECONDS = 0.5
BODY_BYTES = {8: 64 * 1024, 9: 512 * 1024}
# The first two never run, the next two run and lose their reply, and the last runs after its reply.
FAULTS = ("refused", "request lost", "reply lost", "hung up", "late")


@dataclass
class Call:
    name: str
    given: dict
    status: int | None = None
    fault: object = None
    answer: object = None
    at: float = field(default_factory=time.time)


def _form(text):
    return {name: values if len(values) > 1 else values[0] for name, values in parse_qs(text, True).items()}


class Server:
    def __init__(self, pve):
        self._pve = pve
        self._listeners = []
        self._clients = set()

    async def listen(self):
        pve = self._pve
        start = partial(asyncio.start_server, self._serve, ssl=pve.certificates.context)
        self._listeners = [await start("127.0.0.1", pve.port)]
        if pve.network:
            self._listeners.append(await start(sock=pve.network.workers.listen("127.0.0.1", pve.port)))

    async def close(self):
        for listener in self._listeners:
            listener.close()
        for writer in list(self._clients):
            writer.transport.abort()

    async def _serve(self, reader, writer):
        self._clients.add(writer)
        try:
            with suppress(OSError, EOFError, asyncio.CancelledError):
                while await self._exchange(reader, writer):
                    await writer.drain()
        finally:
            self._clients.discard(writer)
            writer.close()

    async def _exchange(self, reader, writer):
        """Whether the connection stays open."""
        async with asyncio.timeout(IDLE_SECONDS):
            first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").strip().split("\r\n")
        headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
        body = await reader.readexactly(int(headers.get("content-length", 0)))
        self._pve.requests_seen += 1
        try:
            data = await self._answer(*first.split()[:2], headers, body)
            if isinstance(data, console_routes.Console):
                await data.carry(headers, reader, writer)
                return False
            reply = json.dumps({"data": data}, ensure_ascii=False).encode()
            if len(reply) > 2**20 and "gzip" in headers.get("accept-encoding", ""):
                raise Refusal("Broken pipe", 597)
        except Refusal as refusal:
            self._refuse(writer, refusal)
            return False
        _write(writer, "200 OK", reply)
        return True

    def _refuse(self, writer, refusal):
        if not refusal.reason.isascii():
            refusal = Refusal("Broken pipe", 596)
        body = {"data": None} | ({"errors": refusal.errors} if refusal.errors else {})
        if self._pve.version == 9:
            body["message"] = refusal.reason + "\n"
        encoded = b"" if refusal.status == 401 else json.dumps(body).encode()
        _write(writer, f"{refusal.status} {refusal.reason.splitlines()[0]}", encoded, "Connection: close\r\n")

    async def _answer(self, method, target, headers, body):
        pve = self._pve
        if len(body) > BODY_BYTES[pve.version]:
            raise Refusal("for data too large", 501)
        if "transfer-encoding" in headers or (body and method in ("GET", "DELETE")):
            raise Refusal(f"Unexpected content for method '{method}'", 501)
        if headers.get("authorization") != f"PVEAPIToken={TOKEN_ID}={pve.secret}":
            await asyncio.sleep(3 if pve.delays else 0)
            raise Refusal("Authentication failed!", 401)
        path, _, query = target.partition("?")
        route, placed = find_route(method, unquote(path).removeprefix("/api2/json"))
        is_json = headers.get("content-type", "").startswith("application/json")
        given = _form(query) | (json.loads(body) if is_json else _form(body.decode())) | placed
        pve.calls.append(call := Call(route.name, given))
        call.fault = self._fault(call)
        try:
            data = await self._run_with_fault(route, call)
        except Refusal as refusal:
            call.status = refusal.status
            raise
        call.status = 200
        call.answer = data if route.name == "POST agent/exec" else None
        return data

    def _fault(self, call):
        if planned := self._pve.planned.get(call.name):
            return planned.pop(0)
        return random.choice(FAULTS) if random.random() < self._pve.fault_rate else None

    async def _run_with_fault(self, route, call):
        async def unheard(after=0):
            await asyncio.sleep(after)
            with suppress(Refusal):
                await self._run(route, call.given)

        if callable(call.fault):
            call.fault(call.given)
        elif call.fault == "refused":
            raise Refusal("Connection refused", 595)
        elif call.fault:
            if call.fault == "late":
                self._pve.spawn(unheard(LATE_SECONDS))
            elif call.fault != "request lost":
                await unheard()
            raise ConnectionResetError if call.fault == "hung up" else Refusal("Connection timed out", 596)
        return await self._run(route, call.given)

    async def _run(self, route, given):
        pve = self._pve
        authorize(route.checks[pve.version], given, pve.privileges)
        values = validate(route.parameters[pve.version], given)
        if "node" in values and values["node"] not in pve.nodes:
            raise Refusal(f"hostname lookup '{values['node']}' failed - failed to get address info")
        if "node" in values and pve.nodes[values["node"]] != "online":
            raise Refusal("No route to host", 595)
        return await route.handler(pve, values)


def _write(writer, status, body, more=""):
    head = f"HTTP/1.1 {status}\r\nContent-Type: application/json;charset=UTF-8\r\n{more}"
    writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
