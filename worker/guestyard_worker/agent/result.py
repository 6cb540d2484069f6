"""A task's result: the agent's last answer, as a value that fits the job's schema or else as words."""

import json

from guestyard.common.schemas import Fit, value_in
from guestyard.types.jobs import RESULT_CHARACTERS, Job
from guestyard.types.text import clip, storable
from guestyard.types.transcript import Reply
from guestyard_worker.steps.journal import Journal

AS_JSON = "Reply with only the JSON value that fits the schema."


def about_result(job: Job) -> str:
    """For the system prompt, which no compaction drops."""
    if job.result_schema is None:
        return ""
    schema = json.dumps(job.result_schema, ensure_ascii=False, separators=(",", ":"))
    plan = "A plan is still prose. " if job.plan else ""
    return (
        f"A program reads your report. {plan}Do the task first. Then, as your report, reply with only "
        f"one JSON value that fits this JSON Schema, and not with the schema itself:\n{schema}"
    )


async def read_result(journal: Journal) -> Fit:
    """From the last reply, which is an answer."""
    reply, schema = journal.transcript.last(Reply), journal.attempt.job.result_schema
    assert reply is not None
    text = storable(reply.text)
    if schema is None:
        return Fit(value=clip(text, RESULT_CHARACTERS))
    if len(text) > RESULT_CHARACTERS:
        return Fit(problem=f"it is longer than {RESULT_CHARACTERS} characters")
    fit = await value_in(text, schema)
    # The reply is masked, but its escapes may spell a secret. What is handed out must fit with its marks.
    plain = json.dumps(fit.value, ensure_ascii=False)
    masked = journal.attempt.masks.hide(plain)
    return fit if fit.problem or masked == plain else await value_in(masked, schema)
