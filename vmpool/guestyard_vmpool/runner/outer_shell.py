"""Runs commands on Linux and its kin, each under an outer shell that adopts its orphans.

So no process of a command can leave its tree. Starting that shell and bash takes longer than a short command
does, so an outer shell whose command has left nothing behind is kept, and starts the next bash in advance.
"""

from __future__ import annotations

import os
import select
import socket
import subprocess
import threading
import time
from contextlib import suppress

from .pipes import Pipes
from .processes import PROC_LISTS_CHILDREN, adopt_orphans, identity, kill_tree

# Its standard input is a socket, on which it gives each exit status and is told where the next output goes.
# It reads this script there too, because `pkill -f` would match the words of an argument.
_LOOP = b"""{ "$@" <%s
set -- "$?" "$1" "$2"
exec >/dev/null 2>&1
while echo "$1" >&0 && read -r guestyard_out guestyard_err; do
  { BASH_ENV="$3.0" "$2" "$3.1"; } >"/proc/$PPID/fd/$guestyard_out" 2>"/proc/$PPID/fd/$guestyard_err"
  set -- "$?" "$2" "$3"
done
exit; }
"""
# The endings of those two files. They are not words, for the same reason.
_WAIT_FILE, _NEXT_SCRIPT = ".0", ".1"
# Bash runs this before it opens its script, which is put in place meanwhile.
_WAIT = b"echo ready >&0; read -r guestyard || exit; exec </dev/null; unset BASH_ENV guestyard; SECONDS=0\n"
# With one of these, bash would not wait in that way, or not unseen.
_BASH_SETTINGS = ("BASH_ENV", "SHELLOPTS", "POSIXLY_CORRECT")
_CAN_BE_KEPT = PROC_LISTS_CHILDREN and os.stat("/proc/self/fd").st_uid == os.getuid()
# sh cannot name a descriptor above 9, and a guest may have no /dev/fd.
_OWN_FILE = b"/proc/self/fd/%d" if os.path.isdir("/proc/self/fd") else b"/dev/fd/%d"
_READY_SECONDS = 2
_PIPE_BYTES = 65536

_idle: list[_OuterShell] = []


def _surroundings(command: list[str], environment: dict[str, str], folder: str, pipes: Pipes) -> object:
    """All that a shell keeps from its start. None for a command that needs a shell of its own."""
    is_bash_script = len(command) == 2 and command[0].endswith("/bash") and command[1].startswith("/")
    if not (_CAN_BE_KEPT and is_bash_script) or any(map(environment.__contains__, _BASH_SETTINGS)):
        return None
    found = os.stat(folder)
    kept = command[0], environment, found.st_dev, found.st_ino, len(pipes.outputs)
    return kept if pipes.input is None else None


class _OuterShell:
    def __init__(
        self, command: list[str], environment: dict[str, str], folder: str, pipes: Pipes, surroundings: object
    ) -> None:
        self.surroundings = None if any(map(os.environ.__contains__, _BASH_SETTINGS)) else surroundings
        self._first_script = command[-1]
        self._outputs = len(pipes.outputs)
        # For the output of its next command, which takes them over.
        self.pipes = [os.pipe() for _ in range(self._outputs)]
        self.orders, theirs = socket.socketpair()
        try:
            self.orders.sendall(_LOOP % (b"/dev/null" if pipes.input is None else _OWN_FILE % pipes.input))
            self.process = subprocess.Popen(
                ["sh", "-s", "--", *command],
                executable="/bin/sh",
                stdin=theirs.fileno(),
                stdout=self.pipes[0][1],
                stderr=self.pipes[-1][1],
                pass_fds=() if pipes.input is None else (pipes.input,),
                env={**os.environ, **environment},
                cwd=folder,
                start_new_session=True,
                preexec_fn=adopt_orphans,
            )
        except BaseException:
            self._close()
            raise
        finally:
            theirs.close()
        self.identity = identity(self.process.pid)

    def is_alone(self) -> bool:
        pid = self.process.pid
        with suppress(OSError), open(f"/proc/{pid}/task/{pid}/children", "rb", buffering=0) as children:
            return not children.read(1)
        return False

    def start_bash(self) -> None:
        if not self.pipes:
            self._remove(_NEXT_SCRIPT)
            with open(self._first_script + _WAIT_FILE, "wb", buffering=0) as wait:
                wait.write(_WAIT)
            self.pipes = [os.pipe() for _ in range(self._outputs)]
            self.orders.sendall(b"%d %d\n" % (self.pipes[0][1], self.pipes[-1][1]))

    def takes(self, script: str) -> bool:
        with suppress(OSError):
            self.start_bash()
            has_spoken = select.select([self.orders], [], [], _READY_SECONDS)[0]
            # An exit status after this word would mean that bash has been killed.
            if has_spoken and self.orders.recv(64) == b"ready\n" and self.process.poll() is None:
                os.link(script, self._first_script + _NEXT_SCRIPT)
                self.orders.sendall(b"\n")
                return True
        return False

    def end(self) -> None:
        """What it has adopted lives on."""
        self.process.kill()
        self.process.wait()
        self._close()
        if self.surroundings:
            self._remove(_NEXT_SCRIPT, _WAIT_FILE)

    def _close(self) -> None:
        self.orders.close()
        for reading, writing in self.pipes:
            os.close(reading)
            os.close(writing)

    def _remove(self, *endings: str) -> None:
        for ending in endings:
            with suppress(OSError):
                os.unlink(self._first_script + ending)


def _shell_for(command: list[str], environment: dict[str, str], folder: str, pipes: Pipes) -> _OuterShell:
    surroundings = _surroundings(command, environment, folder, pipes)
    if surroundings and _idle:
        shell = _idle.pop()
        if shell.surroundings == surroundings and shell.takes(command[1]):
            return shell
        shell.end()
    return _OuterShell(command, environment, folder, pipes, surroundings)


def prepare_next_command() -> None:
    """Never at the same time as a command starts."""
    with suppress(IndexError, OSError):
        _idle[-1].start_bash()


def _discard(pipe: int) -> None:
    while os.read(pipe, _PIPE_BYTES):
        pass
    os.close(pipe)


class Tree:
    """A process and all that it starts. `identity` lets a later runner kill it. Start one at a time."""

    def __init__(self, command: list[str], environment: dict[str, str], folder: str, pipes: Pipes) -> None:
        self._shell = _shell_for(command, environment, folder, pipes)
        self._readers = {ends[0]: pipes.outputs[number] for number, ends in enumerate(self._shell.pipes)}
        self._writing, self._shell.pipes = [writing for _, writing in self._shell.pipes], []
        self.identity = self._shell.identity
        # A late kill must not reach the shell's next command.
        self._lock = threading.Lock()
        self._is_over = self._has_reported = False

    def wait(self, seconds: float) -> int | None:
        """Passes output on for up to `seconds`. Returns the exit code once there is one."""
        deadline = time.monotonic() + seconds
        while seconds > 0:
            ready = select.select([*self._readers, self._shell.orders.fileno()], [], [], seconds)[0]
            self._read(ready)
            if self._shell.orders.fileno() in ready:
                return self._exit_code(seconds)
            seconds = deadline - time.monotonic()
        return None

    def kill(self) -> None:
        with self._lock:
            # Once it has been waited for, its id may belong to another process.
            if not self._is_over and self._shell.process.returncode is None:
                self._is_over = True
                kill_tree(self._shell.process.pid)

    def finish(self, seconds: float) -> bool:
        """Waits this long for the rest of the output. False if something in the background may write more."""
        with self._lock:
            is_killed, self._is_over = self._is_over, True
        shell = self._shell
        if self._has_reported and shell.surroundings and not (is_killed or _idle) and shell.is_alone():
            _idle.append(shell)
        else:
            shell.end()
        for end in self._writing:
            os.close(end)
        deadline = time.monotonic() + seconds
        while self._readers and seconds > 0:
            self._read(select.select(list(self._readers), [], [], seconds)[0])
            seconds = deadline - time.monotonic()
        for pipe in self._readers:
            try:
                # So that a writer in the background gets no SIGPIPE.
                threading.Thread(target=_discard, args=(pipe,), daemon=True).start()
            except RuntimeError:
                os.close(pipe)
        return not self._readers

    def _read(self, ready: list[int]) -> None:
        for pipe in filter(self._readers.__contains__, ready):
            if data := os.read(pipe, _PIPE_BYTES):
                self._readers[pipe](data)
            else:
                del self._readers[pipe]
                os.close(pipe)

    def _exit_code(self, seconds: float) -> int | None:
        with suppress(OSError, ValueError):
            code, self._has_reported = int(self._shell.orders.recv(16)), True
            return code
        # The command has killed the shell too.
        with suppress(subprocess.TimeoutExpired):
            status = self._shell.process.wait(seconds)
            return status if status >= 0 else 128 - status
        return None
