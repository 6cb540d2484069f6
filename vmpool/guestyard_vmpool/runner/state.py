"""The runner's folder: its generation, claims and results."""

from __future__ import annotations

import os
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from .system import system
from .wire import VERSION, seal, unseal

MAX_RESULTS = 64


def read_sealed(path: Path) -> dict[str, Any] | None:
    try:
        return unseal(path.read_bytes())
    except OSError:
        return None


def _replace(path: Path, message: dict[str, Any]) -> None:
    draft = path.with_name(f"{path.name}.{threading.get_ident()}")
    draft.write_bytes(seal(message))
    system.replace_polled(draft, path)


class State:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.inbox = folder / "inbox"
        # Apart, so that the many requests of a save push no command's result out.
        self._finished: dict[bool, list[Path]] = {False: [], True: []}
        # A generation lasts for as long as its claims are complete. A reboot may have lost some.
        boot, before = system.boot_id(), read_sealed(folder / "hello") or {}
        same = before.get("boot") == boot and (folder / "claims").is_dir()
        self.generation: str = before["generation"] if same else os.urandom(8).hex()
        for name in ("inbox", "claims", "results", "scripts"):
            (folder / name).mkdir(exist_ok=True)
        self._interrupt_leftovers(kill=same)
        self._hello = {"generation": self.generation, "boot": boot, "version": VERSION}
        self.is_stopped = (folder / "stopped").exists()
        _replace(folder / "hello", self._hello)

    def is_intact(self) -> bool:
        folders = all((self.folder / name).is_dir() for name in ("inbox", "claims", "results", "scripts"))
        return folders and read_sealed(self.folder / "hello") == self._hello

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
            (self.folder / "claims" / call_id).touch(exist_ok=False)
        except FileExistsError:
            return False
        return True

    def note_process(self, call_id: str, identity: str) -> None:
        with suppress(OSError):
            (self.folder / "claims" / call_id).write_text(identity)

    def has_result(self, call_id: str) -> bool:
        return (self.folder / "results" / call_id).exists()

    def publish(self, call_id: str, result: dict[str, Any]) -> None:
        # A failed write shows on the host as silence, and the command must still be watched.
        with suppress(OSError):
            _replace(self.folder / "results" / call_id, result)

    def finish(self, call_id: str, result: dict[str, Any], is_transfer: bool = False) -> None:
        self.publish(call_id, result)
        finished = self._finished[is_transfer]
        with suppress(OSError):
            (self.folder / "claims" / call_id).write_text("")
            finished.append(self.folder / "results" / call_id)
            if len(finished) > MAX_RESULTS:
                finished.pop(0).unlink()

    def _interrupt_leftovers(self, kill: bool) -> None:
        for claim in (self.folder / "claims").iterdir():
            identity = claim.read_text() if kill else ""
            if identity:
                system.kill_leftover(identity)
            result = read_sealed(self.folder / "results" / claim.name)
            if result and result["state"] == "running":
                self.finish(claim.name, dict(result, state="interrupted"))
