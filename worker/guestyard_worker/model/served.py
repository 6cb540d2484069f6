"""Asks a server how much context it really gives a model, and how large the model is."""

import asyncio
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import httpx

from guestyard.settings import ModelSettings
from guestyard_worker.model.endpoint import Endpoint

PAGE_SECONDS = 5
# An answer is trusted for this long. A server that gives none is asked ever less often, down to this.
REMEMBER_SECONDS = 300
# In a list of models: vLLM's name for the size, OpenRouter's and Together's, Groq's, and Mistral's.
_SIZE_FIELDS = ("max_model_len", "context_length", "context_window", "max_context_length")
_FACTORS = {"M": 10**6, "B": 10**9, "T": 10**12}
_UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


@dataclass(frozen=True)
class Served:
    tokens: int
    # Ollama cuts a longer request without a word. The others refuse it.
    is_ollama: bool = False
    # How many requests llama.cpp runs at once. They may share the context.
    slots: int = 1


def _ollama_models(body: Any, name: str) -> Iterator[Any]:
    names = name.lower(), f"{name.lower()}:latest"
    return (each for each in body["models"] if str(each["name"]).lower() in names)


def _ollama(body: Any, name: str) -> Iterator[Served]:
    return (Served(int(each["context_length"]), is_ollama=True) for each in _ollama_models(body, name))


def _ollama_parameters(body: Any, name: str) -> Iterator[int]:
    for each in _ollama_models(body, name):
        size = each["details"]["parameter_size"]
        yield int(float(size[:-1]) * _FACTORS[size[-1]])


def _llama_cpp_parameters(body: Any, name: str) -> Iterator[int]:
    """With only one model, it answers to any name."""
    models = body["data"]
    return (int(each["meta"]["n_params"]) for each in models if each["id"] == name or len(models) == 1)


def _llama_cpp(body: Any, _name: str) -> Iterator[Served]:
    yield Served(int(body["default_generation_settings"]["n_ctx"]), slots=int(body.get("total_slots", 1)))


def _lm_studio(body: Any, name: str) -> Iterator[Served]:
    """Its `max_context_length` is what the model could take, and not what it was loaded with."""
    return (Served(int(each["loaded_context_length"])) for each in body["data"] if each["id"] == name)


def _model_list(body: Any, name: str) -> Iterator[Served]:
    for each in body if isinstance(body, list) else body["data"]:
        if each["id"] == name:
            yield from (Served(int(each[field])) for field in _SIZE_FIELDS if each.get(field))


@dataclass(frozen=True)
class _Page:
    url: Callable[[Endpoint, str], str]
    path: str
    context: Callable[[Any, str], Iterable[Served]] = lambda body, name: ()
    parameters: Callable[[Any, str], Iterable[int]] = lambda body, name: ()


# The first that tells a size is believed.
_PAGES = (
    _Page(Endpoint.native_url, "/api/ps", _ollama),
    _Page(Endpoint.native_url, "/props", _llama_cpp),
    _Page(Endpoint.native_url, "/api/v0/models", _lm_studio),
    _Page(Endpoint.url, "/models", _model_list, _llama_cpp_parameters),
    _Page(Endpoint.native_url, "/api/tags", parameters=_ollama_parameters),
)


class ServedContext:
    """Ollama and LM Studio tell the size only once the model is loaded, which the first request does."""

    def __init__(self, settings: ModelSettings, http: httpx.AsyncClient) -> None:
        # What the server last told.
        self.told: Served | None = None
        # The model's number of parameters, or 0 if the server does not tell.
        self.parameters = 0
        self._name = settings.name
        self._endpoint = Endpoint(settings)
        self._http = http
        self._asking = asyncio.Lock()
        self._asked_at = -math.inf
        self._pause = 0.0

    @property
    def tokens(self) -> int | None:
        return self.told.tokens if self.told else None

    async def before_request(self) -> int | None:
        async with self._asking:
            if time.monotonic() >= self._asked_at + REMEMBER_SECONDS:
                await self._ask(_PAGES)
        return self.tokens

    async def after_reply(self) -> Served | None:
        if self.told and self.told.is_ollama:
            # Its size changes whenever another client has it load the model with other options.
            await self._ask(_PAGES[:1])
        elif not self.told and time.monotonic() >= self._asked_at + self._pause:
            self._asked_at, self._pause = time.monotonic(), min(4 * self._pause or 1, REMEMBER_SECONDS)
            await self._ask(_PAGES)
        return self.told

    async def _ask(self, pages: Sequence[_Page]) -> None:
        bodies = await asyncio.gather(*map(self._read, pages))
        for page, body in reversed(list(zip(pages, bodies, strict=True))):
            with suppress(*_UNREADABLE):
                # llama.cpp's router says 0.
                self.told = next(
                    (each for each in page.context(body, self._name) if each.tokens > 0), self.told
                )
            with suppress(*_UNREADABLE):
                self.parameters = next(iter(page.parameters(body, self._name)), self.parameters)
        self._asked_at = time.monotonic()

    async def _read(self, page: _Page) -> Any:
        with suppress(httpx.HTTPError, TimeoutError, *_UNREADABLE):
            async with asyncio.timeout(PAGE_SECONDS):
                url = page.url(self._endpoint, page.path)
                response = await self._http.get(url, headers=self._endpoint.headers)
            return response.raise_for_status().json()
        return None
