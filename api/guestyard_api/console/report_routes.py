"""A job's report and result, ready for a page to show."""

import asyncio

from fastapi import APIRouter
from pydantic import BaseModel
from pydantic_core import to_json

from guestyard.types.jobs import RESULT_CHARACTERS, Job
from guestyard_api.console.markdown import Nodes, tree_of
from guestyard_api.web.services import Provided
from guestyard_api.web.viewing import ViewedJob

router = APIRouter()


class ShownReport(BaseModel):
    text: str
    # Left out for a report that is not a task's, or whose Markdown is too costly.
    tree: Nodes | None = None
    # As text, because a browser would round long numbers. Left out if the report has all of it.
    result: str | None = None


@router.get("/v1/jobs/{job_id}/report", response_model_exclude_defaults=True)
async def get_report(job: ViewedJob, services: Provided) -> ShownReport:
    """For the console: the report's Markdown as a tree of elements. Programs read the job's own fields."""
    text = job.report or ""
    async with services.markdown:
        tree = await asyncio.to_thread(tree_of, text) if job.kind == "task" else None
    return ShownReport(text=text, tree=tree, result=_result_text(job))


def _result_text(job: Job) -> str | None:
    if not job.has_result:
        return None
    if job.result_schema is None and isinstance(job.result, str):
        return None if job.result.strip() in (job.report or "") else job.result
    indented = to_json(job.result, indent=2)
    # Indenting a deep value can make it sixty times as long.
    return (indented if len(indented) <= 4 * RESULT_CHARACTERS else to_json(job.result)).decode()
