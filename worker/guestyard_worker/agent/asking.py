"""`ask_user`: the job waits, with its guest paused, until its owner answers."""

from typing import Annotated

from pydantic import Field

from guestyard.types.jobs import Question
from guestyard.types.requests import MAX_TEXT
from guestyard.types.transcript import Call, CallStatus, Result
from guestyard_worker.steps.budget import Budget
from guestyard_worker.steps.handlers import Ending, Handler
from guestyard_worker.tools.tool import Filled, NotRunError, Tool


class AskUser(Tool):
    name = "ask_user"
    description = "Ask the user a question. Only when you cannot go on without the answer."
    risk = "ask"

    question: Annotated[Filled, Field(max_length=MAX_TEXT)]
    options: Annotated[list[Annotated[str, Field(max_length=500)]], Field(max_length=20)] | None = None


class AskHandler(Handler[AskUser]):
    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._attempt = budget.journal.attempt

    async def perform(self, tool: AskUser, call: Call, *, resumed: bool) -> Ending:
        answer = self._attempt.answers.get(call.call_id)
        if answer is not None:
            return [Result(call_id=call.call_id, status="ok", output=answer)]
        if reason := self._budget.spent():
            raise NotRunError(f"Nobody was asked. {self._budget.describe(reason)}", "cancelled")
        return Question(id=call.call_id, kind="ask", text=tool.question, options=tool.options or [])

    async def stop(self, tool: AskUser, call: Call, status: CallStatus) -> Result:
        """An answer that has come still counts for the last report."""
        answer = self._attempt.answers.get(call.call_id)
        return Result(call_id=call.call_id, status=status if answer is None else "ok", output=answer or "")
