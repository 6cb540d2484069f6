"""One guest that is ready for work. This is the only way to its commands, its files and its screen."""

import copy
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import BinaryIO, Literal, Self

from guestyard.settings.instances import ImageSettings
from guestyard.types.errors import ConflictError, ForbiddenError
from guestyard.types.guests import GuestRecord
from guestyard.types.masks import Masks
from guestyard.types.network import NetworkRule, NetworkUse
from guestyard.types.transcript import new_call_id
from guestyard_vmpool.link import transfer
from guestyard_vmpool.link.output import RunResult
from guestyard_vmpool.link.overview import Overview, overview_in
from guestyard_vmpool.link.relays import GuestRelay
from guestyard_vmpool.link.runner_client import RunnerClient
from guestyard_vmpool.link.spools import Spools
from guestyard_vmpool.link.transfer import OnProgress, Packing
from guestyard_vmpool.providers.interface import ChannelLimits, Provider
from guestyard_vmpool.runner.variables import with_path_filled_in
from guestyard_vmpool.screen.controls import Screen

WindowsShell = Literal["powershell", "cmd"]
# Gets all of a command's output so far, each time that there is more.
OnOutput = Callable[[RunResult], Awaitable[None]]


@dataclass(frozen=True)
class CallKey:
    """A guest performs the call with this key once. Sending it again only waits for the same result."""

    id: str
    # Names the runner that may perform it. A runner that has restarted since reports it as interrupted.
    generation: str


class Guest:
    """All that it returns may be hostile. Calls raise GuestLostError once it is dead.

    A call with no `key` gets a new one. To go on with a call after a crash, record its key first.
    A relative path starts at the project folder.
    """

    def __init__(
        self, record: GuestRecord, image: ImageSettings, provider: Provider, runner: RunnerClient
    ) -> None:
        self.record = record
        self.image = image
        self._runner = runner
        # The input and output of `exec`, `read_bytes` and `write_bytes`.
        self.spools = Spools(runner)
        # What it can reach. `Pool.open_network` sets it.
        self.network: NetworkRule = "none"
        self.network_use: Callable[[], Awaitable[NetworkUse]] = lambda: provider.network_use(record)
        # Set for every command. A job lays its own over the image's.
        self.variables: Mapping[str, str] = image.env
        self.secrets: Mapping[str, str] = {}
        # Output has marks in place of these values, and a mark in a command or a file becomes its value.
        self.masks = Masks()
        self._is_guided = False
        # It connects on first use, and whoever uses it closes it.
        self.screen = Screen(lambda: provider.screen(record), image.os, self.run)

    @property
    def limits(self) -> ChannelLimits:
        return self._runner.channel.limits

    def add_variables(self, variables: Mapping[str, str]) -> None:
        """Lays them over those that it has. Its runner fills in the machine's own PATH."""
        path = next((value for name, value in self.variables.items() if name.upper() == "PATH"), "$PATH")
        self.variables = {**self.variables, **with_path_filled_in(variables, lambda: path)}

    def with_variables(self, variables: Mapping[str, str]) -> Self:
        """The same guest, for commands that have these too."""
        other = copy.copy(self)
        other.add_variables(variables)
        return other

    def for_guided_agent(self) -> Self:
        """The same guest. Its results have `changes`, and it refuses a write that would ruin a file."""
        other = copy.copy(self)
        other._is_guided = True
        return other

    async def new_key(self, call_id: str | None = None) -> CallKey:
        return CallKey(call_id or new_call_id(), await self._runner.generation())

    async def run(
        self,
        command: str,
        seconds: float,
        *,
        key: CallKey | None = None,
        cwd: str | None = None,
        shell: WindowsShell | None = None,
        program: Sequence[str] | None = None,
        as_shown: bool = False,
        keep_as: str | None = None,
        on_output: OnOutput | None = None,
    ) -> RunResult:
        """With `program`, those words are run in place of `command`, with no shell.

        `as_shown` asks for the result's `shown`. `keep_as`, such as `7.txt`, is the file for a long output.
        """
        how = {"cwd": cwd, "shell": shell, "program": program, "as_shown": as_shown, "keep_as": keep_as}
        return await self._call("shell", key, on_output, command=command, timeout_seconds=seconds, **how)

    async def exec(
        self,
        command: str | list[str],
        seconds: float,
        *,
        key: CallKey,
        most_bytes: int,
        has_input: bool = False,
        cwd: str | None = None,
        shell: WindowsShell | None = None,
        on_output: OnOutput | None = None,
    ) -> RunResult:
        """Like `run`, but with input, and with up to `most_bytes` of each output in `streams`.

        A list is a program with its arguments.
        """
        how = {"cwd": cwd, "shell": shell, "is_exact": True, "most_bytes": most_bytes, "has_input": has_input}
        return await self._call("shell", key, on_output, command=command, timeout_seconds=seconds, **how)

    async def read_bytes(self, path: str, most_bytes: int, *, key: CallKey) -> RunResult:
        return await self._call("read_bytes", key, path=path, most_bytes=most_bytes)

    async def write_bytes(self, path: str, size: int, *, key: CallKey) -> RunResult:
        """Send the content to `spools` first."""
        return await self._call("write_bytes", key, path=path, size=size)

    async def read_file(
        self,
        path: str,
        *,
        offset: int = 1,
        limit: int | None = None,
        column: int = 1,
        page_bytes: int | None = None,
        encoding: str | None = None,
        verbatim: bool = False,
        key: CallKey | None = None,
    ) -> RunResult:
        """One page of text. Bytes that are not of its encoding are refused, unless `verbatim`."""
        place = {"offset": offset, "limit": limit, "column": column, "page_bytes": page_bytes}
        return await self._call(
            "read_file", key, None, path=path, encoding=encoding, verbatim=verbatim, **place
        )

    async def write_file(
        self,
        path: str,
        content: str,
        *,
        append: bool = False,
        encoding: str | None = None,
        verbatim: bool = False,
        key: CallKey | None = None,
    ) -> RunResult:
        """A file that exists keeps its encoding and line ends, unless `verbatim`."""
        operation = "append_file" if append else "write_file"
        return await self._call(
            operation, key, path=path, content=content, encoding=encoding, verbatim=verbatim
        )

    async def edit_file(
        self, path: str, old: str, new: str, *, encoding: str | None = None, key: CallKey | None = None
    ) -> RunResult:
        return await self._call("edit_file", key, path=path, old=old, new=new, encoding=encoding)

    async def overview(self, *, closely: bool = False, key: CallKey | None = None) -> Overview | None:
        """The system, the rights of its commands, and the project folder. It starts no shell."""
        return overview_in(await self._call("overview", key, closely=closely))

    async def cancel(self, key: CallKey) -> RunResult:
        """Stop a call, or see that it never starts. Returns its own result if it had already ended."""
        return await self._call("cancel", key)

    async def stop_commands(self) -> None:
        """Kill every command, and all that commands left in the background. Files can still be fetched."""
        await transfer.stop_commands(self._runner)

    async def upload(self, source: BinaryIO, size: int, path: str, on_progress: OnProgress) -> None:
        await transfer.upload(self._runner, source, size, path, on_progress)

    async def download(self, path: str, target: BinaryIO, limit: int, on_progress: OnProgress) -> int:
        return await transfer.download(self._runner, path, target, limit, on_progress)

    async def compression_level(self) -> int:
        """For an archive that is sent to it."""
        return await transfer.compression_level(self._runner)

    async def send_archive(
        self,
        pieces: AsyncIterable[bytes],
        baseline: str | None,
        on_piece: Callable[[], Awaitable[None]],
        once: str | None = None,
    ) -> str:
        return await transfer.send_archive(self._runner, pieces, baseline, on_piece, once)

    def fetch_archive(self, packing: Packing) -> AsyncGenerator[bytes, None]:
        return transfer.fetch_archive(self._runner, packing)

    def connect(self, port: int) -> AbstractAsyncContextManager[GuestRelay]:
        """A TCP connection to the guest's own loopback."""
        if port in self.limits.foreign_ports:
            raise ForbiddenError(
                f"Port {port} is not the guest's own. It is the service's, or the guest is a sandbox without "
                "isolation, which shares its host's ports."
            )
        return self._runner.relay({"operation": "port", "port": port})

    def terminal(self, rows: int, columns: int, term: str) -> AbstractAsyncContextManager[GuestRelay]:
        """A shell in the project folder, with the variables of a command. Its output is masked."""
        if self.image.os == "windows":
            raise ConflictError("A Windows guest has no terminal. Use `guestyard exec`, or its screen.")
        size = {"rows": rows, "columns": columns, "term": term}
        return self._runner.relay(self._request("terminal", size))

    async def aclose(self) -> None:
        """Let go of its link. What runs in it goes on."""
        await self._runner.close()

    async def _call(
        self, operation: str, key: CallKey | None, on_output: OnOutput | None = None, **fields: object
    ) -> RunResult:
        key = key or await self.new_key()
        return await self._runner.run(key.id, key.generation, self._request(operation, fields), on_output)

    def _request(self, operation: str, fields: dict[str, object]) -> dict[str, object]:
        fields |= {"variables": dict(self.variables) or None, "secrets": dict(self.secrets) or None}
        fields |= {"is_guided": self._is_guided or None}
        fields = self.masks.reveal(fields) | {"masks": self.masks.texts or None}
        given = {name: value for name, value in fields.items() if value is not None}
        return {"operation": operation, **given}
