"""What a model server's failures mean: try again, wait, send less, or give up."""

import json
import re
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime

import httpx

from guestyard.types.errors import GuestyardError
from guestyard_worker.model.overflow import says_overflow, size_named_in

_OUTAGE_STATUSES = (408, 429, 502, 503, 504, 529)
_PARSING = re.compile(r"pars(e|ing)|syntax error|invalid character|unexpected (end|EOF)", re.IGNORECASE)
# Whatever their status, these fail in the same way every time.
_FIXES = {
    "image input is not supported": "Set vision = false for this model.",
    "does not support tools": "Use a model whose chat template has tools.",
    "set reasoning_effort to 'none'": 'Set extra_body = { reasoning_effort = "none" } for this model.',
    "insufficient_quota": "The account has no credit left.",
}
_CROWDED = "Context size has been exceeded"
_CROWDED_FIX = "The server's requests share one context. Set max_concurrent = 1, or give it a larger one."
_NOT_FOUND_FIX = "Check the model's name, and that base_url ends as the server expects, often in /v1."


class ModelError(GuestyardError):
    """The model gave no usable reply, and asking again would not help."""


class ContextOverflowError(ModelError):
    """The request did not fit the model's context. A shorter one may."""

    def __init__(self, message: str, context_tokens: int | None = None) -> None:
        super().__init__(message)
        # The server's true size, if it is known.
        self.context_tokens = context_tokens


class RefusalError(ModelError):
    """The server does not take the request as it is."""


class CrowdedError(ModelError):
    """Requests that ran at once have together filled the context. llama.cpp then fails them all."""


class FaultError(ModelError):
    """The server failed on this request. It may not on the next, but often does."""


class UnreadableCallError(FaultError):
    """The server could not parse what its own model wrote."""


class OutageError(ModelError):
    """The server is away or busy."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


def refusal(status: int, body: str, retry_after: str, quote: Callable[[str], str]) -> ModelError:
    return _classify(status, body, f"The model server answered {status}: {quote(_text(body))}", retry_after)


def error_in_reply(error: object, quote: Callable[[str], str]) -> ModelError:
    """After a 200, the status that the server would have sent may be in the error's `code`."""
    body = json.dumps({"error": error}, ensure_ascii=False)
    code = error.get("code") if isinstance(error, dict) else None
    status = code if isinstance(code, int) and httpx.codes.is_error(code) else 500
    return _classify(status, body, f"The model server reported an error: {quote(_text(body))}", "")


def _classify(status: int, body: str, message: str, retry_after: str) -> ModelError:
    for sign, fix in _FIXES.items():
        if sign in body:
            return ModelError(f"{message} ({fix})")
    if _CROWDED in body:
        return CrowdedError(f"{message} ({_CROWDED_FIX})")
    if status in _OUTAGE_STATUSES:
        return OutageError(message, _seconds(retry_after))
    if status == httpx.codes.REQUEST_ENTITY_TOO_LARGE or says_overflow(body):
        return ContextOverflowError(message, size_named_in(f"{body} {_text(body)}"))
    if status == httpx.codes.NOT_FOUND:
        return ModelError(f"{message} ({_NOT_FOUND_FIX})")
    if httpx.codes.is_server_error(status):
        return UnreadableCallError(message) if _PARSING.search(body) else FaultError(message)
    return RefusalError(message)


def _text(body: str) -> str:
    try:
        error = json.loads(body)["error"]
        return str(error["message"] if isinstance(error, dict) else error)
    except (ValueError, LookupError, TypeError, RecursionError):
        return body


def _seconds(retry_after: str) -> float:
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", retry_after):
        return float(retry_after)
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0
