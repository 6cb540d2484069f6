"""Files and programs in a VM, through its guest agent, and the choice of the path for its link."""

import posixpath
import secrets
import time
from collections.abc import Awaitable, Callable, Sequence

from tenacity import retry_if_exception_type

from guestyard.common.retries import attempts
from guestyard.settings.proxmox import ProxmoxImage
from guestyard.types.guests import GuestRecord
from guestyard_vmpool.providers.file_piece import SMALL_PIECE_BYTES, FilePiece
from guestyard_vmpool.providers.interface import ChannelError, ChannelLimits, ProviderError, Wire
from guestyard_vmpool.providers.proxmox.agent import UNAWAITED, Agent, Agents, RefusedError, only_ascii
from guestyard_vmpool.providers.proxmox.direct_path import DirectPath
from guestyard_vmpool.providers.proxmox.firewall import need_network_rule
from guestyard_vmpool.providers.proxmox.vm import Vm
from guestyard_vmpool.providers.systems import SYSTEMS
from guestyard_vmpool.runner.tls_links import PORT
from guestyard_vmpool.runner.wire import seal

# A whole number of pieces of any size, or just under.
WRITE_BYTES = 8 * SMALL_PIECE_BYTES
READ_BYTES = 4 * 2**20

_NO_SUCH_FILE = ("No such file or directory", "cannot find the")


class ProxmoxChannel:
    """Unless `vetted`, its first call checks the VM's owner and firewall: a guest may be hours old."""

    def __init__(
        self, guest: GuestRecord, vm: Vm, image: ProxmoxImage, agents: Agents, *, vetted: bool = False
    ) -> None:
        self._vm = vm
        self._image = image
        self._agents = agents
        self._agent = Agent(vm, agents, None if vetted else self._vet)
        self._direct = DirectPath(guest, vm.api.settings, agents.coordination, self._agent, self._ring)
        self._is_clock_set = False
        self._system = SYSTEMS[image.os]
        self.paths = self._system.paths
        self.limits = ChannelLimits(
            WRITE_BYTES,
            READ_BYTES,
            poll_seconds=1,
            patience_seconds=image.boot_seconds,
            first_look_seconds=0.15,
            foreign_ports=(PORT,),
        )

    async def read(self, path: str, limit: int) -> bytes | None:
        folder, name = posixpath.split(path)
        # A runner also sends this file to whoever dials it, which is far quicker.
        may_dial = name == "hello" and self._direct.has_worked
        if may_dial and (hello := await self._agent.beside_the_check(self._direct.hello(folder))):
            return hello[:limit]
        node = self._vm.node
        count = None if node in self._agents.reads_whole_files else min(max(limit, 1), 2**24)
        try:
            reply = await self._agent.call("get", "file-read", file=only_ascii(path), count=count)
        except RefusedError as error:
            if error.status == 400 and count and "count" in str(error):
                self._agents.reads_whole_files.add(node)
                return await self.read(path, limit)
            if any(words in str(error) for words in _NO_SUCH_FILE):
                return None
            raise
        try:
            # Each byte arrives as one character.
            return str(reply.get("content", ""))[:limit].encode("latin-1")
        except (AttributeError, UnicodeError):
            raise ChannelError("The guest agent's answer makes no sense.") from None

    async def write(self, path: str, data: bytes) -> None:
        for process in await self._start_writing(path, data, exit_code=None):
            await self._agent.wait(process)

    async def post(self, path: str, data: bytes) -> None:
        await self._start_writing(path, data, UNAWAITED)

    async def start_python(self, arguments: Sequence[str]) -> None:
        await self._agent.run(self._system.start_python(arguments))

    async def connect(self, folder: str) -> Wire | None:
        """Either path also corrects the guest's clock, which has stood still if the guest was paused."""
        await self._agent.check()
        wire = None if self._image.network == "none" else await self._direct.connect(folder)
        if wire is None and not self._is_clock_set:
            await self._ring(folder, {"do": "clock", "time": time.time()})
        self._is_clock_set = True
        return wire

    async def wait_for_boot(self) -> None:
        """An agent answers pings before commands run, and runs commands before the desktop is up."""
        started = time.monotonic()
        fix = "Install qemu-guest-agent in the template"
        await self._wait(self._run_first_command, started, "ran no command", fix)
        if self._image.desktop:
            fix, command = "Make the template log on to its desktop by itself", self._system.need_desktop()
            await self._wait(lambda: self._agent.run(command), started, "had no desktop", fix)

    async def _start_writing(self, path: str, data: bytes, exit_code: int | None) -> list[object]:
        """Through exec, which takes Proxmox two steps with the agent where file-write takes six."""
        await self._agent.check()
        processes: list[object] = []
        offset = 0
        while offset < len(data) or not processes:
            may_be_large = self._agents.takes_large_bodies(self._vm.node)
            part = data[
                offset : offset + (self._system.large_piece_bytes if may_be_large else SMALL_PIECE_BYTES)
            ]
            is_large = len(part) > SMALL_PIECE_BYTES
            command, text = self._system.write_piece(FilePiece(path, len(data), offset, part, exit_code))
            try:
                processes.append(await self._agent.start(command, text, once=is_large))
                offset += len(part)
            except RefusedError as error:
                if not is_large or error.status == 500:
                    raise
                self._agents.note_failed_large_body(self._vm.node)
        return processes

    async def _ring(self, folder: str, fields: dict[str, object]) -> None:
        await self.post(f"{folder}/inbox/{secrets.token_hex(8)}", seal(fields))

    async def _run_first_command(self) -> None:
        async with self._agents.boot_turn(self._vm.node):
            await self._agent.call("post", "ping")
        await self._agent.run(self._system.make_folder(self.paths.runner))

    async def _wait(self, step: Callable[[], Awaitable[None]], started: float, lack: str, fix: str) -> None:
        seconds = self.limits.patience_seconds
        try:
            async for attempt in attempts(
                retry_if_exception_type(ChannelError),
                wait=lambda _: min(0.1 + (time.monotonic() - started) / 8, 3),
                stop=lambda _: time.monotonic() - started > seconds,
            ):
                with attempt:
                    await step()
        except ChannelError as error:
            raise ProviderError(
                f"VM {self._vm.vmid} {lack} within {seconds:g} s. {error} {fix}, or raise boot_seconds."
            ) from None

    async def _vet(self) -> None:
        config = await self._vm.config()
        if not self._vm.is_shown_by(config):
            raise self._vm.lost()
        await need_network_rule(self._vm, config, self._image)
