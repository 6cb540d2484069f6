"""A VM's screen: RFB inside the WebSocket that Proxmox's own console uses."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import quote

import structlog
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import WebSocketException
from websockets.typing import Subprotocol

from guestyard_vmpool.providers.interface import ChannelError, GuestLostError, ProviderError, ScreenWire
from guestyard_vmpool.providers.proxmox.faults import CallError, for_the_job, plain
from guestyard_vmpool.providers.proxmox.vm import Vm

log = structlog.get_logger()

# Proxmox drops a client whose frame passes 128 KiB.
SEND_BYTES = 2**16
RECEIVE_BYTES = 2**24


class _Connect(connect):
    def process_redirect(self, exc: Exception) -> Exception | str:
        """The token goes to the host in the settings, and nowhere else."""
        return exc


class _Wire:
    def __init__(self, socket: ClientConnection, password: str) -> None:
        self._socket = socket
        self.password = password

    async def receive(self) -> bytes:
        try:
            while not (data := await self._socket.recv(decode=False)):
                pass
        except WebSocketException as error:
            raise ChannelError(f"The screen's connection has closed: {plain(error)}.") from None
        return data

    async def send(self, data: bytes) -> None:
        try:
            for start in range(0, len(data), SEND_BYTES):
                await self._socket.send(data[start : start + SEND_BYTES])
        except WebSocketException as error:
            raise ChannelError(f"The screen's connection has closed: {plain(error)}.") from None


@asynccontextmanager
async def open_screen(vm: Vm) -> AsyncIterator[ScreenWire]:
    try:
        # vncproxy does not look at the VM.
        if (await vm.status())["status"] != "running":
            raise GuestLostError(f"VM {vm.vmid} has been powered off.")
        proxy = await _open_proxy(vm)
    except CallError as error:
        raise (ChannelError if error.passing else ProviderError)(for_the_job(error)) from error
    socket = await _connect(vm, int(proxy["port"]), proxy["ticket"])
    try:
        yield _Wire(socket, proxy.get("password") or proxy["ticket"][:8])
    finally:
        await socket.close()


async def _open_proxy(vm: Vm) -> Any:
    """Older versions make a weak password unless they are asked. Newer ones mean to drop the parameter."""
    try:
        return await vm.call("post", "/vncproxy", once=False, **{"websocket": 1, "generate-password": 1})
    except CallError as error:
        if error.status != 400 or "generate-password" not in error.reason:
            raise
    return await vm.call("post", "/vncproxy", websocket=1)


async def _connect(vm: Vm, port: int, ticket: str) -> ClientConnection:
    settings = vm.api.settings
    address = f"{settings.url.replace('https', 'wss', 1)}/api2/json/{vm.path}/vncwebsocket"
    token = f"PVEAPIToken={settings.token_id}={settings.token_secret.get_secret_value()}"
    try:
        return await _Connect(
            f"{address}?port={port}&vncticket={quote(ticket, safe='')}",
            ssl=vm.api.tls,
            proxy=None,
            additional_headers={"Authorization": token},
            subprotocols=[Subprotocol("binary")],
            compression=None,
            max_size=RECEIVE_BYTES,
            open_timeout=settings.request_seconds,
            # Pings keep an idle session open. Their answers can wait behind frames that nobody reads.
            ping_timeout=None,
            close_timeout=1,
        )
    except (OSError, WebSocketException) as error:
        # The cause can name Proxmox's address, so only the log gets it.
        log.warning("screen_not_opened", url=settings.url, vmid=vm.vmid, error=plain(error))
        raise ChannelError(f"The screen of VM {vm.vmid} could not be opened. See the worker's log.") from None
