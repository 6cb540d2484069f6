"""What of a job is shown to others than its owner. A field that is not listed here is hidden from them."""

from collections.abc import Iterable
from typing import Any

from guestyard.types.jobs import Job

# A link shows one job, so not the saved agent's insides or author, the conversation, or an email address.
FOR_LINKS = (
    *("id", "owner", "kind", "task", "script", "manual", "image", "project", "files", "model", "labels"),
    *("confirm", "unattended", "checks", "plan", "tools", "agent", "agent_version"),
    *("limits.seconds", "limits.steps", "limits.tokens", "limits.cost"),
    *("state", "status", "question", "ran_unconfirmed", "guest", "queue_position", "waiting_for", "obstacle"),
    *("reason", "report", "exit_code", "acceptance", "acceptance_reason", "check_results"),
    *("keep", "ends_as"),
    *("result", "result_schema"),
    *("base", "saved", "files_note", "files_url", "release_url", "release_note"),
    *("attempts", "steps", "seconds", "usage", "created_at", "started_at", "finished_at"),
)
FOR_WEBHOOKS = (
    *FOR_LINKS,
    *("source.upload", "source.git", "source.ref", "follows", "inherits", "owner_email"),
    *("setup", "secret_names", "network", "network_use", "priority"),
    *("instructions", "run_as", "starts_from", "conversation", "history"),
)


def shown(job: Job, allowed: Iterable[str]) -> dict[str, Any]:
    """As JSON values. `limits.steps` allows that one field of `limits`."""
    include: dict[str, Any] = {}
    for path in allowed:
        name, _, inner = path.partition(".")
        include[name] = {*include.get(name, ()), inner} if inner else True
    return job.model_dump(mode="json", include=include)
