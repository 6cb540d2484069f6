"""vncproxy, and the WebSocket that carries a machine's own VNC server."""

import asyncio
import base64
import hashlib
import itertools
import random
import secrets
import struct
import time
from contextlib import suppress
from dataclasses import dataclass

from tests.rig.proxmox.routing import FLAG, NUMBER, TEXT, VM, Refusal, bad_parameters, on_vm, route

MAX_FRAME = 128 * 1024
BINARY, CLOSE, PING, PONG = 2, 8, 9, 10
_ACCEPT_SUFFIX = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"


@dataclass
class Console:
    vm: object
    ticket: str
    closes: float

    async def carry(self, headers, reader, writer):
        accept = base64.b64encode(
            hashlib.sha1((headers["sec-websocket-key"] + _ACCEPT_SUFFIX).encode()).digest()
        )
        lines = ["HTTP/1.1 101 Switching Protocols", "Upgrade: websocket", "Connection: upgrade"]
        lines.append(f"Sec-WebSocket-Accept: {accept.decode()}")
        if protocol := headers.get("sec-websocket-protocol"):
            lines.append(f"Sec-WebSocket-Protocol: {protocol}")
        writer.write("\r\n".join([*lines, "", ""]).encode())
        if not self.vm.running:
            return
        screen_reader, screen_writer = await asyncio.open_unix_connection(self.vm.machine.vnc_socket)
        pumps = [
            asyncio.create_task(_to_client(screen_reader, writer)),
            asyncio.create_task(_to_screen(reader, writer, screen_writer)),
        ]
        try:
            await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
        finally:
            screen_writer.close()
            for pump in pumps:
                pump.cancel()


def _frame(kind, data):
    size = bytes([len(data)]) if len(data) < 126 else struct.pack("!BH", 126, len(data))
    return bytes([0x80 | kind]) + size + data


async def _to_client(screen, client):
    with suppress(OSError):
        # Frames end at arbitrary points of the RFB stream.
        while data := await screen.read(random.choice((5, 1000, 60_000, 60_000))):
            client.write(_frame(BINARY, data))
            await client.drain()


async def _to_screen(reader, client, screen):
    with suppress(OSError, EOFError):
        while True:
            first, second = await reader.readexactly(2)
            size = second & 0x7F
            if size >= 126:
                size = int.from_bytes(await reader.readexactly(2 if size == 126 else 8))
            kind = first & 0x0F
            if first & 0xF0 != 0x80 or not second & 0x80 or size > MAX_FRAME:
                return
            mask = itertools.cycle(await reader.readexactly(4))
            data = bytes(byte ^ next(mask) for byte in await reader.readexactly(size))
            if kind == BINARY:
                screen.write(data)
            elif kind == PING:
                client.write(_frame(PONG, data))
            elif kind == CLOSE:
                client.write(_frame(CLOSE, data))
                return


@route("POST", f"{VM}/vncproxy", on_vm("VM.Console"), {"websocket": FLAG, "generate-password": FLAG})
async def vnc_proxy(pve, given):
    if "generate-password" in given and not pve.takes_generate_password:
        raise bad_parameters(**{"generate-password": "property is not defined in schema"})
    vm = pve.vm(given)
    port = next(
        p for p in range(5900, 6000) if p not in pve.consoles or pve.consoles[p].closes < time.monotonic()
    )
    ticket, password = f"PVEVNC:{secrets.token_hex(4)}::a+b/{secrets.token_hex(16)}==", secrets.token_hex(4)
    reply = {"port": str(port), "user": "guestyard@pve!worker", "cert": "", "upid": ""}
    if pve.version == 9:
        ticket = f"{password}:{ticket}"
    if pve.version == 9 or given.get("generate-password"):
        reply["password"] = password
    if vm.running:
        await vm.machine.set_vnc_password(reply.get("password", ticket[:8]))
    if given.get("websocket"):
        pve.consoles[port] = Console(vm, ticket, time.monotonic() + pve.vnc_window_seconds)
    return reply | {"ticket": ticket}


@route(
    "GET",
    f"{VM}/vncwebsocket",
    on_vm("VM.Console"),
    {"port": NUMBER | {"minimum": 5900, "maximum": 5999}, "vncticket": TEXT | {"maxLength": 512}},
)
async def vnc_websocket(pve, given):
    console = pve.consoles.pop(given["port"], None)
    if console is None or console.closes < time.monotonic():
        raise Refusal(f"connect to 'localhost:{given['port']}' failed: Connection refused")
    if console.ticket != given["vncticket"] or console.vm is not pve.vm(given):
        raise Refusal("permission denied - invalid PVEVNC ticket", 401)
    return console
