"""Tells an attempt which secrets to mask: its job's own, and those in the files that the job starts from."""

from guestyard.common.logs import MASKS
from guestyard.common.tasks import until_redis_answers
from guestyard.store.attempt import Attempt
from guestyard.store.secrets import SecretStore
from guestyard.types.errors import GuestyardError
from guestyard.types.masks import Masks


async def load_secrets(attempt: Attempt, store: SecretStore) -> dict[str, str]:
    """Returns the job's own."""
    own = await until_redis_answers(lambda: store.of_job(attempt.job))
    if attempt.job.secret_names and not own:
        raise GuestyardError("The job's secrets are no longer in Redis.")
    use_masks(attempt, Masks(own.items()))
    return own


def use_masks(attempt: Attempt, masks: Masks) -> None:
    """For all that the attempt writes, and for the log of this task and of those that it starts."""
    attempt.masks = masks
    MASKS.set(masks)
