"""A webhook receiver on loopback, which checks signatures with the standard's own library."""

import base64
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

from tests.rig.basics import until
from tests.rig.deployment import secret

WEBHOOK_SECRET = "whsec_" + base64.b64encode(b"thirty-two bytes, for tests only").decode()
SILENCE = None


@dataclass
class Received:
    path: str
    headers: dict
    body: bytes

    def verified(self, webhook_secret=WEBHOOK_SECRET):
        return Webhook(webhook_secret).verify(self.body, self.headers)


class Receiver:
    """Answers with each of `statuses` in turn, and then with the last one."""

    def __init__(self):
        self.statuses = [204]
        self.received = []
        self._closed = threading.Event()
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                status = receiver.take(Received(self.path, dict(self.headers), body))
                if status is SILENCE:
                    receiver._closed.wait(120)
                    return
                self.send_response(status)
                self.send_header("Location", "/elsewhere")
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def take(self, message):
        """Returns the status to answer with."""
        status = self.statuses.pop(0) if self.statuses[1:] else self.statuses[0]
        self.received.append(message)
        return status

    def key(self, name, **more):
        """The settings of a key whose webhooks come here."""
        webhook = {"webhook_url": f"{self.url}/{name}", "webhook_secret": WEBHOOK_SECRET}
        return {name: {"secret": secret(name), **webhook, **more}}

    async def gets(self, count):
        await until(lambda: len(self.received) >= count, what=f"{count} webhooks")
        return self.received

    def close(self):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()
