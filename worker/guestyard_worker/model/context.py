"""How much context a server really has, and whether a request went over it."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import httpx

from guestyard.settings import ModelSettings
from guestyard_worker.model.endpoint import Endpoint

_OVERFLOW = re.compile(
    r"exceed_context_size|context_length_exceeded|maximum context length|prompt is too long"
    r"|exceeds? the (available |model's )?(context|maximum number of tokens)|maximum model length"
    # What Ollama answers for some models once it has dropped the task.
    r"|no user query found",
    re.IGNORECASE,
)
_SIZE = re.compile(
    r'(?:"n_ctx":\s*|context length is |tokens > |tokens allowed \(|model length of )(\d{3,9})'
)


def says_overflow(error: str) -> bool:
    return _OVERFLOW.search(error) is not None


def size_named_in(error: str) -> int | None:
    return int(found[1]) if (found := _SIZE.search(error)) else None


def _ollama(body: Any, name: str) -> Iterator[int]:
    names = (name.lower(), f"{name.lower()}:latest")
    return (each["context_length"] for each in body["models"] if str(each["name"]).lower() in names)


def _llama_cpp(body: Any, _name: str) -> Iterator[int]:
    yield body["default_generation_settings"]["n_ctx"]


def _vllm(body: Any, name: str) -> Iterator[int]:
    return (each["max_model_len"] for each in body["data"] if each["id"] == name)


OLLAMA_PAGE = "/api/ps"
_PAGES: dict[str, Callable[[Any, str], Iterator[int]]] = {
    OLLAMA_PAGE: _ollama,
    "/props": _llama_cpp,
    "/v1/models": _vllm,
}


async def served_context(
    settings: ModelSettings, http: httpx.AsyncClient, pages: Sequence[str] = tuple(_PAGES)
) -> int | None:
    """Ollama tells the size only of a model that is loaded, so ask after a reply."""
    endpoint = Endpoint(settings)
    for page in pages:
        with suppress(httpx.HTTPError, ValueError, LookupError, TypeError):
            url = endpoint.url.removesuffix("/v1") + page
            response = await http.get(url, headers=endpoint.headers, timeout=10)
            for tokens in _PAGES[page](response.raise_for_status().json(), settings.name):
                return int(tokens)
    return None
