"""A scripted OpenAI-compatible server, over real HTTP."""

import json
import select
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from guestyard_worker.model.turns import ASSISTANT_FILLER

HANG = object()
# What ends a report where reviews are on, as they are by default.
REVIEWED = "The model default reviewed the report against the record, and passed it."


@dataclass
class Raw:
    body: bytes
    status: int = 200
    headers: dict = field(default_factory=lambda: {"Content-Type": "text/event-stream"})


def sse(*chunks):
    return Raw(b"".join(f"data: {json.dumps(chunk)}\n\n".encode() for chunk in chunks) + b"data: [DONE]\n\n")


class Unfinished(Raw):
    """These chunks, and then an open connection until the client closes it."""

    def __init__(self, *chunks):
        super().__init__(sse(*chunks).body.removesuffix(b"data: [DONE]\n\n"))


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


_USAGE = {"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 10}}


def say(text):
    return sse(delta(content=text[:3]), delta(content=text[3:]), delta("stop"), _USAGE)


def calls(*wanted):
    """Streamed in fragments. The ids repeat from step to step, as those of real models do."""
    chunks = []
    for index, (name, arguments) in enumerate(wanted):
        text = json.dumps(arguments)
        first = {"index": index, "id": f"call_{index}", "function": {"name": name, "arguments": text[:5]}}
        rest = {"index": index, "function": {"arguments": text[5:]}}
        chunks += [delta(tool_calls=[first]), delta(tool_calls=[rest])]
    return sse(*chunks, delta("tool_calls"), _USAGE)


def call(name, **arguments):
    return calls((name, arguments))


def shell(command, **more):
    return call("shell", command=command, **more)


def task_of(request):
    content = request["messages"][1]["content"]
    return content if isinstance(content, str) else content[0]["text"]


def surroundings_in(request):
    system = request["messages"][0]["content"]
    return system[system.index("The system is") :]


def replies_in(request):
    """The model's own messages, without those that only keep the roles alternating."""
    return [m for m in request["messages"] if m["role"] == "assistant" and m["content"] != ASSISTANT_FILLER]


def may_call(request):
    return "tools" in request and request.get("tool_choice") != "none"


def repeat_result(request):
    """Reports the last tool result, so that a test sees what the model saw."""
    return say("Saw: " + next(m["content"] for m in reversed(request["messages"]) if m["role"] == "tool"))


class ModelServer:
    """Finds a request's script by its task, and its step by the number of replies in its history."""

    def __init__(self):
        self.requests = []
        self.headers = []
        self.reviews = []
        self.verdicts = [say("PASS")]
        self.hanging = 0
        self.pages = {}
        self.for_other_tasks = None
        self._scripts = {}
        self._lock = threading.Lock()
        self._closed = False
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def script(self, *steps, task=None):
        """Returns the task. A step is a reply, HANG, or a function of the request. The last one repeats."""
        task = task or f"Do scripted task number {len(self._scripts)}."
        self._scripts[task] = steps
        return task

    def requests_for(self, task):
        return [request for request in self.requests if task_of(request) == task]

    def close(self):
        self._closed = True
        self._server.shutdown()
        self._server.server_close()

    def reply_to(self, request):
        if request["messages"][0]["content"].startswith("You review"):
            self.reviews.append(request)
            return self.verdicts[min(len(self.reviews), len(self.verdicts)) - 1]
        self.requests.append(request)
        steps = self._scripts.get(task_of(request), self.for_other_tasks)
        done = len(replies_in(request))
        step = steps[min(done, len(steps) - 1)]
        return step(request) if callable(step) else step

    def hang(self, connection):
        with self._lock:
            self.hanging += 1
        while not (self._closed or select.select([connection], [], [], 0.1)[0]):
            pass
        with self._lock:
            self.hanging -= 1


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        page = self.server.model.pages.get(self.path)
        self._send(Raw(json.dumps(page).encode(), 200 if page else 404, {"Content-Type": "application/json"}))

    def do_POST(self):
        model = self.server.model
        model.headers.append(self.headers)
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = model.reply_to(request) if self.path == "/v1/chat/completions" else Raw(b"not found", 404, {})
        # A client hangs up on a reply that passes one of its limits.
        with suppress(ConnectionError):
            if reply is not HANG:
                self._send(reply)
        if reply is HANG or isinstance(reply, Unfinished):
            model.hang(self.connection)

    def _send(self, reply):
        self.send_response(reply.status)
        for name, value in reply.headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body)

    def log_message(self, *_):
        pass
