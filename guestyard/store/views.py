"""Converts between our types and what the scripts take and return."""

import json

from guestyard.jobs import Job, JobGuest, Question, State, Usage, describe
from guestyard.store.backend import Reply

_COPIED = ("id", "owner", "attempts", "steps", "files_note")
_COPIED_WHEN_FINAL = ("reason", "report", "exit_code", "release_url", "release_note")
_TIMES = ("created_at", "started_at", "finished_at")


def question_argument(question: Question) -> Reply:
    return {"id": question.id, "json": question.model_dump_json(exclude={"asked_at", "seen"})}


def job_from_view(view: Reply) -> Job:
    record = view["record"]
    state = State(record["state"])
    copied = _COPIED + _COPIED_WHEN_FINAL if state.is_final else _COPIED
    return Job(
        **json.loads(view["spec"]),
        **{name: record[name] for name in copied if name in record},
        **{name: int(record[name]) / 1000 for name in _TIMES if name in record},
        **json.loads(record.get("judgement", "{}") if state.is_final else "{}"),
        state=state,
        status=record.get("status") or _held(record) or describe(state, view.get("waiting_for")),
        question=_question(record),
        saved=json.loads(record.get("saved", "null")),
        guest=_guest(view),
        seconds=view["seconds"],
        usage=Usage(**{name: record.get(name, 0) for name in Usage.model_fields}),
        queue_position=view.get("queue_position"),
        waiting_for=view.get("waiting_for"),
    )


def _held(record: Reply) -> str | None:
    return "Held by an operator" if "hold" in record and record["state"] == State.WAITING else None


def _question(record: Reply) -> Question | None:
    if "question" not in record:
        return None
    asked_at = int(record["asked_at"]) / 1000
    return Question(**json.loads(record["question"]), asked_at=asked_at, seen="seen" in record)


def _guest(view: Reply) -> JobGuest | None:
    record = view["record"]
    if "guest" not in record:
        return None
    gone = "stop_pending" if "guest_released" in record else "stopped"
    state = view["guest"]["state"] if "guest" in view else gone
    return JobGuest(id=record["guest"], instance=record["instance"], state=state)
