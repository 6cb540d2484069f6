"""Checks a model server: that the model really calls a tool, and how much context it really has."""

from guestyard.common.http import open_http
from guestyard.settings import ModelSettings
from guestyard.types.findings import Finding
from guestyard.types.text import one_line
from guestyard_worker.model.client import ModelClient, ModelError
from guestyard_worker.model.endpoint import Endpoint
from guestyard_worker.model.served import Served
from guestyard_worker.tools.commands import Shell

COMFORTABLE_CONTEXT = 8192
_HOW_TO_RAISE = "OLLAMA_CONTEXT_LENGTH, llama.cpp's -c, vLLM's --max-model-len, or LM Studio's context length"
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
        return [called, _context(settings, client.served.told)]


async def _ignore(_status: str) -> None:
    pass


def _context(settings: ModelSettings, served: Served | None) -> Finding:
    usable = settings.usable_context(served.tokens if served else None)
    if served is None:
        return Finding("context size", f"The server does not tell. context_tokens is {usable}, unverified.")
    detail = f"The server gives {served.tokens} tokens, and the agent uses "
    detail += "them all." if usable == served.tokens else f"{usable} of them, as context_tokens says."
    if served.slots > 1 and settings.max_concurrent is None:
        detail += (
            f" Unless it was started with -np, its {served.slots} slots share them."
            " Set max_concurrent = 1, so that no two requests fill them together."
        )
    if settings.limits_context and served.tokens < settings.context_tokens:
        fix = f"Remove context_tokens = {settings.context_tokens}, or raise the server's: {_HOW_TO_RAISE}."
        return Finding("context size", detail, fix=fix)
    if usable < COMFORTABLE_CONTEXT and not settings.limits_context:
        detail += f" That suits only short tasks. Raise it: {_HOW_TO_RAISE}."
    return Finding("context size", detail)
