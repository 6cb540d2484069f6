"""Gives an attempt the secrets that it must mask."""

from guestyard.common.logs import MASKS
from guestyard.common.tasks import until_redis_answers
from guestyard.saves.service import Saves
from guestyard.store.attempt import Attempt
from guestyard.store.secrets import SecretStore
from guestyard.types.errors import GuestyardError
from guestyard.types.masks import Masks


async def load_secrets(attempt: Attempt, store: SecretStore, saves: Saves) -> dict[str, str]:
    """Sets the masks of the attempt and of this task's log. Returns the job's own secrets."""
    own = await until_redis_answers(lambda: store.of_job(attempt.job))
    if attempt.job.secret_names and not own:
        raise GuestyardError("The job's secrets are no longer in Redis.")
    attempt.masks = Masks(own.items())
    MASKS.set(attempt.masks)
    return own
