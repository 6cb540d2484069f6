"""A machine whose guest agent only answers as one on Windows is said to. It runs nothing."""

import asyncio
import base64
import json
import posixpath
import re
from contextlib import suppress

from guestyard_vmpool.runner.wire import VERSION, seal

GENERATION = "0123456789abcdef"


def _failure(message):
    return {"exitcode": 1, "err-data": base64.b64encode(f"{message}\r\n".encode()).decode()}


class ScriptedWindows:
    """`file_errors` are the words with which the next files fail to open."""

    check = staticmethod(lambda: None)

    def __init__(self, folder):
        folder.mkdir()
        self.agent_socket = folder / "agent"
        self.folders, self.files, self.commands, self.file_errors = set(), {}, [], []
        self.refusals_before_logon = self.refusals_before_desktop = 0
        self._server = self._ending = None

    def is_alive(self):
        return self._server is not None

    async def start(self):
        self._server = await asyncio.start_unix_server(self._serve, self.agent_socket, limit=2**20)

    async def stop(self):
        if self._server:
            self._server.close()
        self._server = None

    discard = stop

    async def _serve(self, reader, writer):
        with suppress(OSError, asyncio.CancelledError):
            while line := await reader.readline():
                request = json.loads(line.lstrip(b"\xff"))
                try:
                    reply = {"return": self._answer(request["execute"], request["arguments"])}
                except LookupError as error:
                    reply = {"error": {"desc": error.args[0]}}
                writer.write(json.dumps(reply).encode() + b"\n")
        writer.close()

    def _answer(self, command, given):
        match command.removeprefix("guest-"):
            case "sync-delimited":
                return given["id"]
            case "exec":
                command = [given["path"], *given["arg"]]
                text = base64.b64decode(given.get("input-data", ""))
                self._ending = self._write(command, text) if "python.exe" in command else self._run(command)
                return {"pid": 1}
            case "exec-status":
                return {"exited": True} | self._ending
            case "file-open":
                return self._open(given["path"])
            case "file-read":
                return {"buf-b64": base64.b64encode(self.files[given["handle"]]).decode(), "eof": True}
        return {}

    def _open(self, path):
        if self.file_errors:
            why = self.file_errors.pop(0)
        elif posixpath.dirname(path) not in self.folders:
            why = "The system cannot find the path specified."
        elif path not in self.files:
            why = "The system cannot find the file specified."
        else:
            return path
        raise LookupError(f"failed to open file '{path}': {why}")

    def _write(self, command, text):
        path, size, offset = command[8:11]
        path, size, offset, data = (
            bytes.fromhex(path).decode(),
            int(size),
            int(offset),
            text if command[11] == "raw" else base64.b64decode(text),
        )
        if self.file_errors:
            return _failure(self.file_errors.pop(0))
        self.folders.add(posixpath.dirname(path))
        old = self.files.get(path, b"").ljust(size, b"\0")[:size]
        self.files[path] = old[:offset] + data + old[offset + len(data) :]
        return {"exitcode": 0}

    def _run(self, command):
        self.commands.append(command)
        if command[0] != "powershell.exe":
            return {"exitcode": 0}
        script = base64.b64decode(command[-1]).decode("utf-16-le")
        if (refusal := re.search("throw '(Nobody.*)'", script)) and self.refusals_before_logon:
            self.refusals_before_logon -= 1
            return _failure(refusal[1])
        if "Get-Process explorer" in script and self.refusals_before_desktop:
            self.refusals_before_desktop -= 1
            return _failure("The desktop has not started.")
        if "CreateDirectory" in script:
            self.folders.add(re.search(r"\$path = '(.*)'", script)[1])
        if "Start-ScheduledTask" in script:
            self.files[f"C:/ProgramData/Guestyard/v{VERSION}/hello"] = seal({"generation": GENERATION})
        return {"exitcode": 0}
