"""Serves the repositories in a folder on loopback, through git's own HTTP backend."""

import base64
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.worker.saves.looking import git


def make_repository(folder, files, submodules=None):
    """With one commit on `main`. `submodules` gives the URL for each of its neighbours that it includes."""
    git(folder.parent, "init", "-q", "-b", "main", folder)
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(content)
    for name, url in (submodules or {}).items():
        git(folder, "-c", "protocol.file.allow=always", "submodule", "add", folder.with_name(name), name)
        git(folder, "config", "-f", ".gitmodules", f"submodule.{name}.url", url)
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "Start")
    return folder


class GitServer:
    """With a `token`, it lets in only those who give that as their password.

    A `listener` takes the place of loopback, such as one in a namespace.
    """

    def __init__(self, folder, token=None, listener=None):
        self.folder, self.token = folder, token
        # Each request's path, and its login if it had one.
        self.requests = []
        self.redirects_to = None
        # While this is clear, requests wait.
        self.is_open = threading.Event()
        self.is_open.set()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        if listener:
            self._server.socket.close()
            self._server.socket = listener
        self._server.git = self
        self.url = "http://{}:{}".format(*self._server.socket.getsockname())
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.is_open.set()
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server.git
        login = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        server.requests.append((self.path, login))
        server.is_open.wait(60)
        if server.redirects_to:
            self._send(302, f"Location: {server.redirects_to}{self.path}\r\n\r\n".encode())
        elif server.token and login.partition(":")[2] != server.token:
            self._send(401, b'WWW-Authenticate: Basic realm="git"\r\n\r\n')
        else:
            reply = self._backend(body)
            self._send(int(reply[8:11]) if reply.startswith(b"Status: ") else 200, reply)

    def do_POST(self):
        self.do_GET()

    def _backend(self, body):
        path, _, query = self.path.partition("?")
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.git.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        return subprocess.run(["git", "http-backend"], input=body, env=variables, capture_output=True).stdout

    def _send(self, status, headers_and_body):
        self.wfile.write(f"HTTP/1.0 {status} -\r\n".encode() + headers_and_body)

    def log_message(self, *_):
        pass
