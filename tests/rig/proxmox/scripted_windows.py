"""A machine whose guest agent only answers as one on Windows is said to. It runs nothing."""

import asyncio
import base64
import json
import posixpath
import re
from contextlib import suppress

from guestyard_vmpool.runner.wire import seal

GENERATION = "0123456789abcdef"


class ScriptedWindows:
    """`file_errors` are the words with which the next files fail to open."""

    check = staticmethod(lambda: None)

    def __init__(self, folder):
        folder.mkdir()
        self.agent_socket = folder / "agent"
        self.folders, self.files, self.commands, self.file_errors = set(), {}, [], []
        self.refusals_before_logon = 0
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
                self._ending = self._run([given["path"], *given["arg"]])
                return {"pid": 1}
            case "exec-status":
                return {"exited": True} | self._ending
            case "file-open":
                return self._open(given["path"], "w" in given.get("mode", "r"))
            case "file-write":
                self.files[given["handle"]] = base64.b64decode(given["buf-b64"])
            case "file-read":
                return {"buf-b64": base64.b64encode(self.files[given["handle"]]).decode(), "eof": True}
        return {}

    def _open(self, path, to_write):
        if self.file_errors:
            why = self.file_errors.pop(0)
        elif posixpath.dirname(path) not in self.folders:
            why = "The system cannot find the path specified."
        elif not to_write and path not in self.files:
            why = "The system cannot find the file specified."
        else:
            return path
        raise LookupError(f"failed to open file '{path}': {why}")

    def _run(self, command):
        self.commands.append(command)
        script = base64.b64decode(command[-1]).decode("utf-16-le")
        if (refusal := re.search("throw '(Nobody.*)'", script)) and self.refusals_before_logon:
            self.refusals_before_logon -= 1
            return {"exitcode": 1, "err-data": base64.b64encode(f"{refusal[1]}\r\n".encode()).decode()}
        if "CreateDirectory" in script:
            self.folders.add(re.search(r"\$path = '(.*)'", script)[1])
        if "Start-ScheduledTask" in script:
            self.files["C:/ProgramData/Guestyard/hello"] = seal({"generation": GENERATION})
        return {"exitcode": 0}
