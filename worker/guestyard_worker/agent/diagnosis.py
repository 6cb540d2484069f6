"""Checks a model server: that the model really calls a tool, and how much context it really has."""

from guestyard.common.http import open_http
from guestyard.settings import ModelSettings
from guestyard.types.findings import Finding
from guestyard.types.text import one_line
from guestyard_worker.model.client import ModelClient, ModelError
from guestyard_worker.model.context import served_context
from guestyard_worker.model.endpoint import Endpoint
from guestyard_worker.tools.commands import Shell

_PROBE = [
    {"role": "system", "content": "Do the user's task by calling a tool."},
    {"role": "user", "content": "Run the shell command: uname -a"},
]


async def diagnose_model(settings: ModelSettings) -> list[Finding]:
    async with open_http() as http:
        client = ModelClient(settings.model_copy(update={"retry_seconds": 0}), http)
        try:
            reply = await client.complete(_PROBE, [Shell.definition()], _ignore)
        except ModelError as error:
            fix = f"Check the server at {Endpoint(settings).address}, and base_url, name and api_key."
            return [Finding("tool call", str(error), fix=fix)]
        if any(call.name == Shell.name and call.arguments.get("command") for call in reply.calls):
            called = Finding("tool call", "The model called the tool that it was asked to.")
        else:
            fix = "Use a model whose chat template has tools. llama.cpp needs --jinja, vLLM a tool parser."
            called = Finding("tool call", f"It called none, and said: {one_line(reply.text, 100)!r}", fix=fix)
        return [called, _context(settings, await served_context(settings, http))]


async def _ignore(_status: str) -> None:
    pass


def _context(settings: ModelSettings, served: int | None) -> Finding:
    wanted = settings.context_tokens
    if served is None:
        return Finding("context size", f"The server does not tell. context_tokens is {wanted}, unverified.")
    fix = f"Set context_tokens = {served}, or raise the server's (OLLAMA_CONTEXT_LENGTH, or llama.cpp's -c)."
    detail = f"The server gives {served} tokens, and context_tokens is {wanted}."
    return Finding("context size", detail, fix=fix if served < wanted else None)
