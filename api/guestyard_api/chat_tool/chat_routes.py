"""The routes under /vm, with which a chat filter shows progress and asks the person to confirm."""

from typing import Any

from fastapi import APIRouter

from guestyard.types.errors import StaleQuestionError
from guestyard.types.jobs import Job, State
from guestyard.types.requests import AnswerRequest, Body, Decision, ShortText, Text
from guestyard_api.jobs import actions
from guestyard_api.web.auth import Caller, Identified
from guestyard_api.web.bodies import JsonRoute
from guestyard_api.web.services import Provided, Services

PAGE = 200

router = APIRouter(prefix="/vm", route_class=JsonRoute)


class Confirmation(Body):
    id: ShortText
    decision: Decision
    text: Text | None = None


async def _jobs(
    services: Services, caller: Caller, chat_id: str, state: State | None, limit: int
) -> list[Job]:
    """The chat's jobs under this key, newest first. A request that names a user gets only that user's."""
    page = await services.store.jobs.page(chat=caller.chat(chat_id.strip()), state=state, limit=limit)
    return [job for job in page.jobs if not caller.user or job.owner == caller.owner]


@router.get("/progress/{chat_id:path}")
async def progress(chat_id: str, services: Provided, caller: Identified) -> dict[str, Any]:
    for job in await _jobs(services, caller, chat_id, None, PAGE if caller.user else 1):
        return {"status": job.status, "done": job.state.is_final, "state": job.state, "session_id": job.id}
    return {}


@router.get("/confirm/{chat_id:path}")
async def open_confirmation(chat_id: str, services: Provided, caller: Identified) -> dict[str, Any]:
    """The chat's oldest open confirmation. Reading it is the pick-up; `seen` says if it was read before."""
    shown: dict[str, Any] = {}
    for found in reversed(await _jobs(services, caller, chat_id, State.CONFIRMING, PAGE)):
        # Those behind the first must not run unasked while the person is busy with it.
        job = await services.store.jobs.pick_up(found.id, shown=not shown)
        if job.state is State.CONFIRMING and found.question and job.question and not shown:
            shown = {
                "id": found.question.id,
                "task": job.task,
                "os": job.image,
                "machine": job.image.replace("-", " ").replace("_", " ").title(),
                "interface": "gui" if (await services.store.rules()).has_desktop(job.image) else "cli",
                "project": job.project,
                "asked_at": found.question.asked_at,
                "seen": found.question.seen,
                "deadline": job.question.deadline,
                "on_silence": job.question.on_silence,
            }
    return shown


@router.post("/confirm/{chat_id:path}")
async def confirm(
    chat_id: str, body: Confirmation, services: Provided, caller: Identified
) -> dict[str, bool]:
    request = AnswerRequest(question_id=body.id, decision=body.decision, text=body.text)
    for job in await _jobs(services, caller, chat_id, State.CONFIRMING, PAGE):
        try:
            await actions.answer(services, job, request)
        except StaleQuestionError:
            continue
        return {"ok": True}
    return {"ok": False}
