"""Adds up what the requests for one reply have cost, whether or not they gave a reply."""

from dataclasses import dataclass, field

from guestyard.settings import ModelSettings
from guestyard.types.errors import GuestyardError
from guestyard.types.jobs import Usage
from guestyard.types.spec import Limits


class BudgetSpentError(GuestyardError):
    """The job's tokens or money ran out before there was a reply. No other model may take over."""


@dataclass
class Meter:
    """`before` is what the job had already spent of its `limits`."""

    limits: Limits | None = None
    before: Usage = field(default_factory=Usage)
    usage: Usage = field(default_factory=Usage)

    def check(self, arriving: Usage | None = None) -> None:
        """Raises if no more may be spent. `arriving` is not yet part of `usage`."""
        if not (self.limits and (self.limits.tokens or self.limits.cost)):
            return
        total = self.before + self.usage + (arriving or Usage())
        tokens, cost = self.limits.tokens, self.limits.cost
        if (tokens and total.total_tokens >= tokens) or (cost and total.cost >= cost):
            raise BudgetSpentError("The job's budget ran out before the model had replied.")


def priced(model: ModelSettings, prompt_tokens: int, completion_tokens: int) -> Usage:
    return Usage(
        prompt_tokens=prompt_tokens,
        completion_tokens=completion_tokens,
        total_tokens=prompt_tokens + completion_tokens,
        cost=(prompt_tokens * model.prompt_price + completion_tokens * model.completion_price) / 10**6,
    )
