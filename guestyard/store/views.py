"""Converts between our types and what the scripts take and return."""

from pydantic_core import from_json

from guestyard.store.backend import Reply
from guestyard.store.needs import in_words
from guestyard.types.jobs import OBSTACLES, Job, Question, State, Usage, describe

_COPIED = ("id", "owner", "attempts", "steps", "files_note", "ran_unconfirmed")
_COPIED_WITH_REPORT = ("reason", "report", "exit_code", "release_url", "release_note")
_TIMES = ("created_at", "started_at", "finished_at")
_USAGE = tuple(Usage.model_fields)


def question_argument(question: Question) -> Reply:
    set_by_the_store = {"asked_at", "seen", "deadline", "on_silence"}
    return {"id": question.id, "json": question.model_dump_json(exclude=set_by_the_store)}


def job_from_view(view: Reply, spec: Reply | None = None) -> Job:
    """`spec` is the view's own, from a caller that has parsed it already."""
    record = view["record"]
    state = State(record["state"])
    has_report = "finished_at" in record or "kept" in record or state.is_final
    obstacle, guest = view.get("obstacle"), _guest(view)
    # Plain values, validated in one call. This is on the way from the queue to a worker.
    fields = {"check_results": [], **(spec or from_json(view["spec"]))}
    for name in _COPIED + _COPIED_WITH_REPORT if has_report else _COPIED:
        if name in record:
            fields[name] = record[name]
    fields |= {name: int(record[name]) / 1000 for name in _TIMES if name in record}
    fields |= {name: from_json(record[name]) for name in ("base", "saved", "network_use") if name in record}
    if has_report and "judgement" in record:
        fields |= from_json(record["judgement"])
    fields |= {
        "state": state,
        "ends_as": None if "finished_at" in record else record.get("kept"),
        "status": _status(view, state, guest),
        "question": _question(view),
        "guest": guest,
        "seconds": view["seconds"],
        "usage": {name: record[name] for name in _USAGE if name in record},
        "queue_position": view.get("queue_position"),
        "waiting_for": OBSTACLES[obstacle][0] if obstacle else None,
        "obstacle": obstacle,
    }
    return Job.model_validate(fields)


def _status(view: Reply, state: State, guest: Reply | None) -> str:
    record, obstacle = view["record"], view.get("obstacle")
    if obstacle:
        # What its last worker said is no longer true.
        return describe(state, obstacle) + (
            f": one with {in_words(view['lacking'])}" if "lacking" in view else ""
        )
    if guest and guest["state"] == "stop_pending":
        return f"{describe(state)}, but the guest is not confirmed off"
    if "hold" in record and state is State.WAITING:
        return "Held by an operator"
    if "kept" in record and state is State.WAITING:
        return f"{describe(State(record['kept']))}, and its guest is kept"
    return record.get("status") or describe(state)


def _question(view: Reply) -> Question | None:
    record = view["record"]
    if "question" not in record:
        return None
    asked_at = int(record["asked_at"]) / 1000
    fields = from_json(record["question"]) | view.get("question_terms", {})
    return Question(**fields, asked_at=asked_at, seen="seen" in record)


def _guest(view: Reply) -> Reply | None:
    record = view["record"]
    if "guest" not in record:
        return None
    gone = "stop_pending" if "guest_released" in record else "stopped"
    state = view["guest"]["state"] if "guest" in view else gone
    return {"id": record["guest"], "instance": record["instance"], "state": state}
