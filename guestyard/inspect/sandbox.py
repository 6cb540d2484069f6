"""Registers the sandbox `guestyard` with Inspect, and maps its interface onto a manual job."""

import asyncio
import errno
import os
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, overload
from weakref import WeakKeyDictionary

from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxConnection,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
    sandboxenv,
)

from guestyard.client.guest import AsyncGuest, Ran
from guestyard.inspect import scripts
from guestyard.inspect.config import CONFIG_FILE, GuestyardConfig, config_from
from guestyard.inspect.guests import Guests
from guestyard.types.errors import ApiError, GuestFileError, GuestyardError, SetupError

# For a file that is read or written as another user, which could be a pipe with nobody at its other end.
FILE_SECONDS = 600
# The words in which the guest's programs report an error, whatever this host's system is.
_ERRORS = {
    "No such file or directory": errno.ENOENT,
    "Permission denied": errno.EACCES,
    "Read-only file system": errno.EACCES,
    "Is a directory": errno.EISDIR,
    "Not a directory": errno.ENOTDIR,
    "No space left on device": errno.ENOSPC,
}

# A client belongs to one event loop, and each call of Inspect's `eval` has its own.
_RUNS: WeakKeyDictionary[asyncio.AbstractEventLoop, Guests] = WeakKeyDictionary()


def _guests() -> Guests:
    if (loop := asyncio.get_running_loop()) not in _RUNS:
        _RUNS[loop] = Guests()
    return _RUNS[loop]


@contextmanager
def _in_inspects_terms() -> Iterator[None]:
    """Inspect shows a model the errors that it knows. Any other fails the sample."""
    try:
        yield
    except GuestFileError as error:
        number = error.errno or errno.EIO
        why = os.strerror(number) if number in _ERRORS.values() else str(error)
        raise OSError(number, why, error.filename) from None
    except GuestyardError as error:
        if isinstance(error, ApiError) and error.status in (413, 422):
            raise ValueError(error.detail) from None
        raise SandboxUnavailableError(str(error)) from error


def _refuse_nul(*words: str) -> None:
    if any("\0" in word for word in words):
        # Python's own words, by which Inspect knows a model's mistake.
        raise ValueError("embedded null byte")


def _check_file(ran: Ran, path: str) -> None:
    if ran.exit_code != 0:
        why = ran.stderr.strip()
        number = _ERRORS.get(why.rpartition(": ")[2])
        raise OSError(number, os.strerror(number), path) if number else OSError(errno.EIO, why, path)


@sandboxenv(name="guestyard")
class GuestyardSandbox(SandboxEnvironment):
    def __init__(self, guest: AsyncGuest, *, is_linux: bool, user: str | None) -> None:
        super().__init__()
        self.guest = guest
        self._is_linux, self._default_user = is_linux, user
        # The id and the name of the guest's own user.
        self._own_user: list[str] | None = None if is_linux else []

    @classmethod
    def config_files(cls) -> list[str]:
        return [CONFIG_FILE]

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> GuestyardConfig:
        return GuestyardConfig.model_validate(config)

    @classmethod
    async def task_init(cls, task_name: str, config: SandboxEnvironmentConfigType | None) -> None:
        """A wrong file, address or key fails the task once, and not each of its samples."""
        config_from(config).job_options()
        await _guests().systems()

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        guests, wanted = _guests(), config_from(config)
        systems = await guests.systems()
        job, guest = await guests.start(wanted, task_name, metadata.get("__sample_id__", ""))
        sandbox = GuestyardSandbox(guest, is_linux=systems.get(job.image) != "windows", user=wanted.user)
        try:
            await sandbox._hand_over_project()
        except BaseException:
            await guests.discard(job.id)
            raise
        return {"default": sandbox}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        end = _guests().save if config_from(config).save and not interrupted else _guests().discard
        for environment in environments.values():
            await end(environment.as_type(GuestyardSandbox).guest.job_id)

    @classmethod
    async def task_cleanup(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, cleanup: bool
    ) -> None:
        """Inspect calls this once all the tasks of a run are over."""
        guests = _RUNS.pop(asyncio.get_running_loop(), None)
        if guests and (left := await guests.close(leave_running=not cleanup)):
            print("These guests run until they are idle, or until `inspect sandbox cleanup guestyard`:")
            print(*(f"  guestyard shell {job_id}" for job_id in left), sep="\n")

    @classmethod
    async def cli_cleanup(cls, id: str | None) -> None:
        guests = Guests()
        async with guests.client:
            found = await guests.left_behind(id)
            if id and not found:
                raise SetupError(f"No guest that Inspect has started from this host has the id {id}.")
            for job_id in found:
                await guests.client.cancel(job_id, discard=True)
                print(f"Cancelled {job_id}")

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        """A command runs at most once, so it is never tried again after a time-out."""
        _refuse_nul(*cmd, cwd or "", *(env or {}).values())
        most = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE
        ran = await self._run(cmd, await self._other_user(user), most, timeout, input, cwd, env)
        if ran.is_cut:
            limit = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE_STR
            raise OutputLimitExceededError(limit, ran.stdout + ran.stderr)
        if ran.exit_code == 126 and f"{posixpath.basename(cmd[0])}: Permission denied" in ran.stderr:
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), cmd[0])
        assert ran.exit_code is not None
        return ExecResult(ran.exit_code == 0, ran.exit_code, ran.stdout, ran.stderr)

    async def write_file(self, file: str, contents: str | bytes, *, user: str | None = None) -> None:
        _refuse_nul(file)
        if other := await self._other_user(user):
            _check_file(await self._run(scripts.writing(file), other, 4096, FILE_SECONDS, contents), file)
            return
        with _in_inspects_terms():
            await self.guest.write(file or ".", contents)

    @overload
    async def read_file(self, file: str, text: Literal[True] = True, *, user: str | None = None) -> str: ...

    @overload
    async def read_file(self, file: str, text: Literal[False], *, user: str | None = None) -> bytes: ...

    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> str | bytes:
        _refuse_nul(file)
        try:
            content = await self._read(file, await self._other_user(user))
        except OSError as error:
            if error.errno != errno.EFBIG:
                raise
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None) from error
        return content.decode() if text else content

    async def connection(self, *, user: str | None = None) -> SandboxConnection:
        if await self._other_user(user):
            raise NotImplementedError("`guestyard shell` logs in only as the guest's own user.")
        return SandboxConnection(type="guestyard", command=f"guestyard shell {self.guest.job_id}")

    def default_polling_interval(self) -> float:
        return 0.5

    async def _read(self, file: str, other: str | None) -> bytes:
        most = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        if other is None:
            with _in_inspects_terms():
                return await self.guest.read(file or ".", max_bytes=most)
        ran = await self._run(scripts.reading(file, most + 1), other, most, FILE_SECONDS)
        _check_file(ran, file)
        if ran.is_cut:
            raise OSError(errno.EFBIG, os.strerror(errno.EFBIG), file)
        return ran.stdout_bytes

    async def _run(
        self,
        command: list[str],
        other: str | None,
        max_bytes: int,
        timeout: int | None,
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
    ) -> Ran:
        """Returns only if the command has ended by itself."""
        with _in_inspects_terms():
            ran = await self.guest.run(
                scripts.script_for(command, cwd, other, env or {}) if self._is_linux else command,
                input=input,
                cwd=None if self._is_linux else cwd,
                env=env,
                timeout=timeout or None,
                max_bytes=max_bytes,
            )
        if ran.timed_out:
            why = f"The command was stopped after {ran.seconds:.0f} seconds."
            raise SandboxTimeoutError(why, ran.stdout + ran.stderr, reason="command")
        if ran.exit_code is None:
            raise SandboxUnavailableError(f"The command did not run to its end: it is {ran.status}.")
        return ran

    async def _other_user(self, user: str | None) -> str | None:
        """None if it is the guest's own user, for whom nothing has to change."""
        if not (user := user or self._default_user):
            return None
        if self._own_user is None:
            with _in_inspects_terms():
                self._own_user = (await self.guest.run(scripts.WHO_AM_I)).stdout.split()
        if user in self._own_user:
            return None
        if self._own_user[:1] != ["0"]:
            raise SandboxUserUnsupportedError(
                f"This guest cannot run commands as {user}. Only a Linux VM has other users."
            )
        return user

    async def _hand_over_project(self) -> None:
        if user := await self._other_user(None):
            ran = await self._run(scripts.giving_project_to(user), None, 4096, FILE_SECONDS)
            if ran.exit_code != 0:
                raise SetupError(f"The sandbox's user {user} must exist. Add it in setup. {ran.stderr}")
