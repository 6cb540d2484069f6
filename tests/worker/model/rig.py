"""Tools to offer a model, and replies for it to give."""

import json
from pathlib import Path

from tests.rig.model_server import Raw, delta, sse

JSON = {"Content-Type": "application/json"}
REPLIES = Path(__file__).with_name("model_replies")
PROPERTIES = {"command": {"type": "string"}, "timeout_seconds": {"type": "number"}}
TOOLS = [{"type": "function", "function": {"name": "shell", "parameters": {"properties": PROPERTIES}}}]
LS = '{"name": "shell", "arguments": {"command": "ls"}}'


def part(command, **fields):
    return {"function": {"name": "shell", "arguments": json.dumps({"command": command})}, **fields}


def recorded(name, status=200):
    body = (REPLIES / name).read_bytes()
    return Raw(body, status) if name.endswith(".sse") else Raw(body, status, JSON)


def error(status, message, **fields):
    return Raw(json.dumps({"error": {"message": message, **fields}}).encode(), status, JSON)


def having_read(tokens):
    return sse(delta("stop", content="Fine."), {"usage": {"prompt_tokens": tokens, "completion_tokens": 2}})
