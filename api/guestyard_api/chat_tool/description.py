"""The OpenAPI document that a chat server loads. Every operation in it would become a tool, so it has one."""

from collections.abc import Iterable
from importlib.metadata import version
from typing import Any

NAME = "vm_agent"
SUMMARY = "Run a task on a real computer"
DESCRIPTION = """\
Hands a task to an agent on a real, disposable computer, waits, and returns its report.

Use it when something must really be run, built, installed or tested. Do not use it for questions, \
advice or writing that you can do yourself.

Rules:
1. Delegate first. Do not write the code or build anything yourself, before or after the call.
2. Write the task so that it stands alone, because the agent cannot see this chat. Say in plain words what \
is wanted and how to tell that it works. Put no code and no file paths in it.
3. If you are not sure which operating system the user needs, ask the user before you call.
4. The call can take a long time. Make it once, then do what the result says.
5. Tell the user the result in a few sentences. Relay only the link that the result supplies. Never make up \
a link, and do not paste files.

To start, send task and os. If the result has a question, ask the user, then send only session_id and \
answer. To keep waiting, send only session_id. To stop the job, send session_id and cancel."""


def arguments_schema(images: Iterable[str]) -> dict[str, Any]:
    fields = {
        "task": {"type": "string", "description": "What to do, complete in itself, in plain words."},
        "os": {"type": "string", "enum": list(images), "description": "The system to work on."},
        "project": {"type": "string", "description": "Optional name for the work, like tax-report."},
        "session_id": {"type": "string", "description": "Only to continue: the id from an earlier result."},
        "answer": {"type": "string", "description": "The user's answer to the agent's question."},
        "cancel": {"type": "boolean", "description": "True stops the job of session_id."},
    }
    return {"type": "object", "properties": fields}


def describe_tool(images: Iterable[str]) -> dict[str, Any]:
    operation = {
        "operationId": NAME,
        "summary": SUMMARY,
        "description": DESCRIPTION,
        "requestBody": {
            "required": True,
            "content": {"application/json": {"schema": arguments_schema(images)}},
        },
        "responses": {
            "200": {
                "description": "What happened, and what to do next",
                "content": {"application/json": {"schema": {"type": "string"}}},
            }
        },
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Guestyard", "version": version("guestyard")},
        "paths": {"/tools/vm_agent": {"post": operation}},
        "components": {"securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
        "security": [{"key": []}],
    }
