"""
title: Guestyard
description: Hands a task to an agent on a disposable computer, and shows what it is doing.
required_open_webui_version: 0.12.4
"""

# Paste this file into Open WebUI, under Workspace, Tools. See docs/how-to/connect-open-webui.md.
# The service writes the dialogs, the status lines and the model's result; this file passes them on.

import asyncio
import json
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import httpx
from pydantic import BaseModel, Field

RETRY_PAUSE_SECONDS = 1
# The service pings a quiet stream every 15 s.
TIMEOUT = httpx.Timeout(60, connect=10)
STOP_SECONDS = 5
UNREACHED = (httpx.ConnectError, httpx.ConnectTimeout, httpx.UnsupportedProtocol, httpx.LocalProtocolError)
UNSENT = (
    "The agent did not get these attachments: {}. Tell the user that it gets only the files and pictures "
    "that are uploaded to a chat which is not temporary."
)

Json = dict[str, Any]
Callback = Callable[[Json], Awaitable[Any]]


class Tools:
    class Valves(BaseModel):
        url: str = Field(
            "http://127.0.0.1:8400", description="Guestyard's address, as this server reaches it."
        )
        key: str = Field(
            "",
            description="The secret of a key with gateway = true.",
            json_schema_extra={"input": {"type": "password"}},
        )
        retry_seconds: float = Field(120, description="How long to ride out an outage during a job.")

    def __init__(self) -> None:
        self.valves = self.Valves()

    async def vm_agent(
        self,
        task: str | None = None,
        os: str | None = None,
        project: str | None = None,
        session_id: str | None = None,
        answer: str | None = None,
        cancel: bool | None = None,
        __user__: Any = None,
        __metadata__: Any = None,
        __files__: Any = None,
        __request__: Any = None,
        __event_emitter__: Any = None,
        __event_call__: Any = None,
    ) -> str:
        """
        Hands a task to an agent on a real, disposable computer, waits, and returns its report.

        Use it when something must really be run, built, installed or tested. Do not use it for questions,
        advice or writing that you can do yourself.

        Rules:
        1. Delegate first. Do not write the code or build anything yourself, before or after the call.
        2. Write the task so that it stands alone, because the agent cannot see this chat. Say in plain words
        what is wanted and how to tell that it works. Put no code and no file paths in it.
        3. If you are not sure which operating system the user needs, ask the user before you call.
        4. The call can take a long time. Make it once, then do what the result says.
        5. Tell the user the result in a few sentences. Relay only the link that the result supplies. Never
        make up a link, and do not paste files.

        To start, send task and os. If the result has a question, ask the user, then send only session_id and
        answer. To keep waiting, send only session_id. To stop the job, send session_id and cancel.

        The agent gets the files that are attached to this chat.

        :param task: What to do, complete in itself, in plain words.
        :param os: The system to work on, like linux or windows.
        :param project: Optional name for the work, like tax-report.
        :param session_id: Only to continue: the id from an earlier result.
        :param answer: The user's answer to the agent's question.
        :param cancel: True stops the job of session_id.
        """
        arguments: Json = {"task": task, "os": os, "project": project}
        arguments |= {"session_id": session_id, "answer": answer, "cancel": cancel}
        user, metadata = __user__ or {}, __metadata__ or {}
        attached, unsent = _attachments(__files__, metadata) if task and not session_id else ({}, [])
        headers = {
            "Authorization": f"Bearer {self.valves.key.strip()}",
            "X-OpenWebUI-User-Id": user.get("id") or "",
            "X-OpenWebUI-User-Email": user.get("email") or "",
            "X-OpenWebUI-Chat-Id": metadata.get("chat_id") or "",
            # With it, a call that is tried again joins its job.
            "X-OpenWebUI-Message-Id": metadata.get("message_id") or uuid.uuid4().hex,
        }
        relay = _Relay(self.valves, headers, __event_emitter__, __event_call__)
        result = await relay.run(arguments, attached, __request__)
        return f"{result}\n\n{UNSENT.format(', '.join(unsent))}" if unsent else result


class _RefusedError(Exception):
    """Trying again would not help."""


class _Relay:
    def __init__(
        self, valves: Tools.Valves, headers: dict[str, str], emit: Callback | None, ask: Callback | None
    ) -> None:
        self._valves, self._headers, self._emitter, self._ask = valves, headers, emit, ask
        self._job_id = self._status = ""

    async def run(self, arguments: Json, attached: dict[str, str], request: Any) -> str:
        try:
            async with self._client() as api:
                files = [await self._upload(api, request, *each) for each in attached.items()]
                return await self._converse(api, {"arguments": arguments, "files": files})
        except asyncio.CancelledError:
            await asyncio.shield(self._stop())
            raise
        except _RefusedError as error:
            return self._fail(str(error))
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            # Not its message, which may quote a header, and so the key.
            return self._fail(f"Guestyard gave no answer ({type(error).__name__}).")
        finally:
            if self._status:
                await self._emit("status", description=self._status, done=True)

    def _fail(self, why: str) -> str:
        self._status = f"Failed: {why}"
        if self._job_id:
            why += f' The job may go on: to check, call again with only session_id "{self._job_id}".'
        return f"FAILED: {why} Tell the user. Do not call this tool again unless the user asks."

    def _client(self) -> httpx.AsyncClient:
        if not self._valves.key.strip():
            raise _RefusedError("An administrator must first set the key in this tool's valves.")
        headers = {name.encode(): value.encode() for name, value in self._headers.items() if value}
        return httpx.AsyncClient(base_url=self._valves.url.strip(), headers=headers, timeout=TIMEOUT)

    async def _converse(self, api: httpx.AsyncClient, body: Json) -> str:
        while (last := await self._call(api, body))["type"] != "reply":
            if last["type"] == "dialog":
                body = {"response": await self._show_dialog(last)}
            else:
                body = {"arguments": {"session_id": last["session_id"]}}
                await asyncio.sleep(RETRY_PAUSE_SECONDS)
        return str(last["text"])

    async def _call(self, api: httpx.AsyncClient, body: Json) -> Json:
        """Shows a call's updates and gives the last. An outage is ridden out if a job may have started."""
        failing_since = None
        while True:
            try:
                async for update in _updates(api, body):
                    failing_since = None
                    if not await self._show(update):
                        return update
                    # The job may end meanwhile, and the first call again would then start another.
                    body = {"arguments": {"session_id": self._job_id}}
                raise httpx.ReadError("The stream ended early.")
            except httpx.HTTPError as error:
                failing_since = failing_since or time.monotonic()
                never_reached = not self._job_id and isinstance(error, UNREACHED)
                if never_reached or time.monotonic() - failing_since > self._valves.retry_seconds:
                    raise
                await self._set_status("Reconnecting to Guestyard")
                await asyncio.sleep(RETRY_PAUSE_SECONDS)

    async def _show(self, update: Json) -> bool:
        if update["type"] == "job":
            self._job_id = update["session_id"]
        elif update["type"] == "status":
            await self._set_status(update["text"])
        elif update["type"] == "screen":
            await self._emit("embeds", embeds=[update["html"]], replace=True)
        else:
            return False
        return True

    async def _show_dialog(self, dialog: Json) -> Json:
        given = None
        with suppress(Exception):
            given = self._ask and await self._ask({"type": "input", "data": dialog["input"]})
        response = {"session_id": dialog["session_id"], "question_id": dialog["question_id"]}
        # A time-out or a lost tab gives a dict, which is truthy. Only text is a yes.
        if isinstance(given, str) and given.strip():
            return response | {"action": "accept", "text": given}
        return response | {"action": "decline" if given is False else "dismiss"}

    async def _upload(self, api: httpx.AsyncClient, request: Any, file_id: str, name: str) -> str:
        await self._set_status(f"Sending {name}")
        content = await _read_attachment(request, file_id, name)
        response = await api.post("/v1/uploads", files={"file": (name, content)})
        await _check(response)
        return str(response.json()["id"])

    async def _stop(self) -> None:
        self._status = "Stopped"
        if self._job_id:
            try:
                async with self._client() as api:
                    await _check(await api.post(f"/v1/jobs/{self._job_id}/cancel", timeout=STOP_SECONDS))
            except (_RefusedError, httpx.HTTPError):
                self._status = "Guestyard did not confirm the stop, so the job may still run"

    async def _set_status(self, text: str) -> None:
        # Open WebUI stores every line.
        if text != self._status:
            self._status = text
            await self._emit("status", description=text, done=False)

    async def _emit(self, kind: str, **data: Any) -> None:
        if self._emitter:
            await self._emitter({"type": kind, "data": data})


async def _updates(api: httpx.AsyncClient, body: Json) -> AsyncIterator[Json]:
    async with api.stream("POST", "/tools/vm_agent/live", json=body) as response:
        await _check(response)
        async for line in response.aiter_lines():
            if line.startswith("data:"):
                yield json.loads(line.removeprefix("data:"))


async def _check(response: httpx.Response) -> None:
    if response.status_code in (502, 503, 504):
        response.raise_for_status()
    if not response.is_success:
        await response.aread()
        is_ours = response.headers.get("Content-Type") == "application/problem+json"
        detail = response.json()["detail"] if is_ours else "Check the url in this tool's valves."
        raise _RefusedError(f"Guestyard answered {response.status_code}: {detail}")


def _attachments(files: list[Json] | None, metadata: Json) -> tuple[dict[str, str], list[str]]:
    """Names by id, and the quoted names of those that Open WebUI does not keep as a file.

    It lists the chat's documents, but pictures only with their message.
    """
    listed = [*(files or []), *((metadata.get("user_message") or {}).get("files") or [])]
    names: dict[str, str] = {}
    unsent: list[str] = []
    for each in listed:
        if not (each.get("type") in ("file", "image") and each.get("id")):
            unsent.append(json.dumps(each.get("name") or each.get("type"), ensure_ascii=False))
        elif each["id"] not in names:
            # They share one folder, and every pasted picture is called image.png.
            name = each.get("name") or each["id"]
            is_taken = name.casefold() in map(str.casefold, names.values())
            names[each["id"]] = f"{len(names) + 1}-{name}" if is_taken else name
    return names, list(dict.fromkeys(unsent))


async def _read_attachment(request: Any, file_id: str, name: str) -> bytes:
    """Through Open WebUI's route, as the user: a browser wrote the list, so its paths prove nothing."""
    login = {
        header: request.headers[header] for header in ("authorization", "cookie") if header in request.headers
    }
    transport = httpx.ASGITransport(request.app, raise_app_exceptions=False)
    async with httpx.AsyncClient(transport=transport, base_url=str(request.base_url), headers=login) as webui:
        response = await webui.get(f"/api/v1/files/{quote(file_id, safe='')}/content")
    if not response.is_success:
        raise _RefusedError(
            f"Open WebUI did not give out {json.dumps(name)} ({response.status_code}), so nothing ran."
        )
    return response.content
