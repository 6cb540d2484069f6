"""Asks a server how much context it really gives a model."""

import asyncio
import math
import time
from collections.abc import Callable, Iterator, Sequence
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


@dataclass(frozen=True)
class Served:
    tokens: int
    # Ollama cuts a longer request without a word. The others refuse it.
    is_ollama: bool = False
    # How many requests llama.cpp runs at once. They may share the context.
    slots: int = 1


def _ollama(body: Any, name: str) -> Iterator[Served]:
    for each in body["models"]:
        if str(each["name"]).lower() in (name.lower(), f"{name.lower()}:latest"):
            yield Served(int(each["context_length"]), is_ollama=True)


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
    read: Callable[[Any, str], Iterator[Served]]


# The first that tells a size is believed.
_PAGES = (
    _Page(Endpoint.native_url, "/api/ps", _ollama),
    _Page(Endpoint.native_url, "/props", _llama_cpp),
    _Page(Endpoint.native_url, "/api/v0/models", _lm_studio),
    _Page(Endpoint.url, "/models", _model_list),
)


class ServedContext:
    """Ollama and LM Studio tell the size only once the model is loaded, which the first request does."""

    def __init__(self, settings: ModelSettings, http: httpx.AsyncClient) -> None:
        # What the server last told.
        self.told: Served | None = None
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
        answers = await asyncio.gather(*map(self._read, pages))
        self.told = next(filter(None, answers), self.told)
        self._asked_at = time.monotonic()

    async def _read(self, page: _Page) -> Served | None:
        unreadable = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)
        with suppress(httpx.HTTPError, TimeoutError, *unreadable):
            async with asyncio.timeout(PAGE_SECONDS):
                url = page.url(self._endpoint, page.path)
                response = await self._http.get(url, headers=self._endpoint.headers)
            # llama.cpp's router says 0.
            sizes = page.read(response.raise_for_status().json(), self._name)
            return next((each for each in sizes if each.tokens > 0), None)
        return None
