"""The loop of an agent or a helper: ask the model, and run its calls. Its whole state is the transcript."""

from collections.abc import Callable

from guestyard.types.jobs import Outcome, Question, Reason, State
from guestyard.types.text import clip
from guestyard.types.transcript import Prompt, Reply, Resumed
from guestyard_worker.agent.blind_writes import without_blind_writes
from guestyard_worker.agent.context import Context
from guestyard_worker.agent.early_stops import why_go_on
from guestyard_worker.agent.guidance.tidying import tidied
from guestyard_worker.agent.inbox import Inbox
from guestyard_worker.agent.insisting import tools_to_call
from guestyard_worker.agent.model_calls import WAITING, ModelCalls
from guestyard_worker.agent.reminders import reminders
from guestyard_worker.model.body import ToolChoice
from guestyard_worker.model.client import ModelError
from guestyard_worker.model.meter import BudgetSpentError, Meter
from guestyard_worker.model.text_calls.finding import recover_calls
from guestyard_worker.steps.reports import REPORT_CHARACTERS, stopped_early
from guestyard_worker.steps.toolbox import Toolbox


class Loop:
    """The transcript already has the system prompt and the task. A helper has no inbox."""

    def __init__(
        self, toolbox: Toolbox, models: ModelCalls, stock_steps: int, inbox: Inbox | None = None
    ) -> None:
        self._toolbox = toolbox
        self._models = models
        self._stock_steps = stock_steps
        self._inbox = inbox
        self._is_guided = toolbox.journal.transcript.is_guided
        self._definitions = [tool.definition(is_guided=self._is_guided) for tool in toolbox.tools.values()]
        self._context = Context(toolbox.journal, toolbox.screenshots.pictures, self._definitions)

    async def run(self) -> Outcome | Question:
        while True:
            if ending := await self._toolbox.run_open_calls(WAITING) or await self._advance():
                return ending

    async def _advance(self) -> Outcome | Question | None:
        """Record the model's next reply and start on its calls, or say how the work ends."""
        budget = self._toolbox.budget
        if outcome := self._outcome():
            return outcome
        wrap_up, meter = budget.running_out(), self._models.meter()
        try:
            reply = await self._ask_model(wrap_up, meter)
        except (TimeoutError, BudgetSpentError, ModelError) as error:
            if meter.usage.total_tokens:
                unfinished = Reply(cut=True, usage=meter.usage, discarded=meter.usage, wraps_up=wrap_up)
                await self._toolbox.journal.add(unfinished)
            if isinstance(error, ModelError):
                why = f"{budget.describe(wrap_up)} {error}" if wrap_up else str(error)
                return stopped_early(wrap_up or Reason.MODEL_ERROR, budget, why)
            return stopped_early(wrap_up, budget) if wrap_up else None
        if reply.calls:
            return await self._toolbox.begin(reply, then=WAITING)
        await self._toolbox.journal.add(reply)
        return None

    def _outcome(self) -> Outcome | None:
        budget, transcript = self._toolbox.budget, self._toolbox.journal.transcript
        # Once a message has sent the job back to work, its earlier report ends nothing.
        last = None if transcript.since_reply(Resumed) else transcript.last(Reply)
        if last and last.wraps_up:
            if not last.is_answer:
                return stopped_early(last.wraps_up, budget)
            return _reported(last, last.wraps_up).noting(budget.describe(last.wraps_up))
        if last and last.is_answer and not (transcript.since_reply(Prompt) or why_go_on(self._toolbox)):
            return _reported(last, Reason.COMPLETED)
        reason = budget.spent()
        return stopped_early(reason, budget) if reason else None

    async def _ask_model(self, wrap_up: Reason | None, meter: Meter) -> Reply:
        toolbox = self._toolbox
        if self._inbox and (wrap_up or self._inbox.has_news()):
            await self._inbox.read(close="now" if wrap_up else None)
        if due := reminders(toolbox, self._stock_steps, wrap_up):
            await toolbox.journal.add(*due)
        if wrap_up:
            reply = await self._converse(toolbox.budget.seconds_left, meter, "none")
            # Offered no tools, a small model writes its next call as text.
            text, written = recover_calls(reply.text, self._definitions)
            # What leads up to a call is no report.
            cut = reply.cut or bool(reply.calls or written)
            return reply.model_copy(update={"wraps_up": wrap_up, "text": text, "calls": [], "cut": cut})
        choice: ToolChoice = tools_to_call(toolbox) or "auto"
        return without_blind_writes(await self._converse(toolbox.budget.working_seconds, meter, choice))

    async def _converse(self, seconds: Callable[[], float], meter: Meter, choice: ToolChoice) -> Reply:
        reply = await self._models.converse(self._context, seconds, meter, choice)
        return tidied(reply) if self._is_guided else reply


def _reported(reply: Reply, reason: Reason) -> Outcome:
    return Outcome(state=State.DONE, reason=reason, report=clip(reply.text, REPORT_CHARACTERS))
