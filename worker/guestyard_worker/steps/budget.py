"""How much time, and how many steps, tokens and how much money one loop may still spend."""

from dataclasses import dataclass

from guestyard.types.jobs import Reason
from guestyard_worker.steps.journal import Journal


@dataclass(frozen=True)
class Budget:
    """A helper's budget lies inside its job's, and its time is up when the job has `ends_at` seconds left."""

    journal: Journal
    seconds: float
    steps: int
    # Whether some of the time is kept back for a model's last report.
    ends_with_report: bool
    ends_at: float = 0

    def seconds_left(self) -> float:
        return self.journal.attempt.seconds_left() - self.ends_at

    def working_seconds(self) -> float:
        return self.seconds_left() - self.reserve()

    def reserve(self) -> float:
        """The time that a model needs for a last report."""
        if not self.ends_with_report:
            return 0
        # If the model still makes a call, it is asked again without tools, and the server's cache misses.
        slowest = max((reply.seconds for reply in self.journal.transcript.replies()[-10:]), default=0)
        return min(max(self.seconds / 20, 3 * slowest, 1), self.seconds / 4)

    def interruption(self) -> Reason | None:
        """Why no tool may run any more."""
        if self.journal.attempt.is_finishing:
            return Reason.ASKED_TO_FINISH
        return Reason.TIME_LIMIT if self.working_seconds() <= 0 else None

    def running_out(self) -> Reason | None:
        """Why the next call to the model must be the last."""
        attempt = self.journal.attempt
        own_steps = len(self.journal.transcript.replies()) if self.journal.helper else attempt.steps
        at_limit = own_steps >= self.steps or attempt.steps >= attempt.job.limits.steps
        return self.interruption() or (Reason.STEP_LIMIT if at_limit else None)

    def spent(self) -> Reason | None:
        """Why no model may be called at all."""
        usage, limits = self.journal.attempt.usage, self.journal.attempt.job.limits
        if limits.tokens and usage.total_tokens >= limits.tokens:
            return Reason.TOKEN_LIMIT
        return Reason.COST_LIMIT if limits.cost and usage.cost >= limits.cost else None

    def describe(self, reason: Reason) -> str:
        limits = self.journal.attempt.job.limits
        if reason is Reason.ASKED_TO_FINISH:
            return "The job was asked to finish."
        limit = {
            Reason.TIME_LIMIT: f"{self.seconds:.10g} seconds",
            Reason.STEP_LIMIT: f"{self.steps} steps",
            Reason.TOKEN_LIMIT: f"{limits.tokens} tokens",
            Reason.COST_LIMIT: f"{limits.cost} in cost",
        }[reason]
        return f"The {'helper' if self.journal.helper else 'job'} reached its limit of {limit}."
