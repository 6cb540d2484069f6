"""The runner's folder: its generation, claims and results."""

from __future__ import annotations

import os
import shutil
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, Callable

from .system import system
from .wire import VERSION, seal, unseal

# More than a job can have open calls, which may all end while it has no worker.
MAX_RESULTS = 80
_FOLDERS = frozenset(("inbox", "outbox", "claims", "results", "scripts"))


def read_sealed(path: Path) -> dict[str, Any] | None:
    try:
        return unseal(path.read_bytes())
    except OSError:
        return None


def _replace(path: Path, message: dict[str, Any], replace: Callable[[Path, Path], None]) -> None:
    draft = path.with_name(f"{path.name}.{threading.get_ident()}")
    draft.write_bytes(seal(message))
    replace(draft, path)


class State:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.inbox = folder / "inbox"
        # As text, because these are used for every request, and a Path is slow to build.
        self._claims, self._hello_path = str(folder / "claims"), str(folder / "hello")
        self._finished: list[Path] = []
        # A generation lasts for as long as its claims are complete. A reboot may have lost some.
        boot, before = system.boot_id(), read_sealed(folder / "hello") or {}
        same = before.get("boot") == boot and (folder / "claims").is_dir()
        self.generation: str = before["generation"] if same else os.urandom(8).hex()
        shutil.rmtree(folder / "outbox", ignore_errors=True)
        for name in _FOLDERS:
            (folder / name).mkdir(exist_ok=True)
        self._interrupt_leftovers(kill=same)
        self._hello = {"generation": self.generation, "boot": boot, "version": VERSION}
        self._sealed_hello = seal(self._hello)
        self.is_stopped = (folder / "stopped").exists()

    def say_hello(self) -> None:
        _replace(self.folder / "hello", self._hello, system.replace_polled)

    def leave_unless_intact(self) -> None:
        """With its claims wiped, this runner could no longer tell a repeat from a new request."""
        with suppress(OSError), open(self._hello_path, "rb", buffering=0) as hello:
            if hello.read(1024) == self._sealed_hello and _FOLDERS.issubset(os.listdir(self.folder)):
                return
        raise SystemExit

    def stop(self) -> None:
        """Also on disk, so that a runner which takes this one's place refuses commands too."""
        self.is_stopped = True
        with suppress(OSError):
            (self.folder / "stopped").touch()

    def check_not_stopped(self) -> None:
        if self.is_stopped:
            raise ValueError("The job has been stopped, so its guest runs and writes nothing more.")

    def claim(self, call_id: str) -> bool:
        try:
            os.close(os.open(f"{self._claims}/{call_id}", os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o666))
        except FileExistsError:
            return False
        return True

    def note_process(self, call_id: str, identity: str) -> None:
        with suppress(OSError), open(f"{self._claims}/{call_id}", "wb", buffering=0) as claim:
            claim.write(identity.encode())

    def result(self, call_id: str) -> dict[str, Any] | None:
        """Of a call that is over, if it is still on disk."""
        result = read_sealed(self.folder / "results" / call_id)
        return result if result and result["state"] != "running" else None

    def publish(self, call_id: str, result: dict[str, Any]) -> None:
        # The host has it already, and the command must still be watched.
        with suppress(OSError):
            _replace(self.folder / "results" / call_id, result, system.replace)

    def finish(self, call_id: str, result: dict[str, Any]) -> None:
        self.publish(call_id, result)
        self.note_process(call_id, "")
        self._finished.append(self.folder / "results" / call_id)
        if len(self._finished) > MAX_RESULTS:
            with suppress(OSError):
                self._finished.pop(0).unlink()

    def _interrupt_leftovers(self, kill: bool) -> None:
        for claim in (self.folder / "claims").iterdir():
            identity = claim.read_text() if kill else ""
            if identity:
                system.kill_leftover(identity)
            result = read_sealed(self.folder / "results" / claim.name)
            if result and result["state"] == "running":
                self.finish(claim.name, dict(result, state="interrupted"))
