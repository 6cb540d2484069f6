"""The two settings of a key's webhook."""

import base64
from typing import Annotated

from pydantic import AfterValidator, SecretStr

from guestyard.settings.fields import check_url

MIN_KEY_BYTES = 24


def signing_keys(secret: SecretStr) -> list[bytes]:
    """Several secrets, with spaces between them, let a receiver change over with no gap."""
    try:
        parts = secret.get_secret_value().split()
        keys = [base64.b64decode(part.removeprefix("whsec_"), validate=True) for part in parts]
    except ValueError:
        keys = []
    if min(map(len, keys), default=0) < MIN_KEY_BYTES:
        raise ValueError(
            f"must be whsec_ and at least {MIN_KEY_BYTES} bytes in base64; "
            "`echo whsec_$(openssl rand -base64 32)` makes one"
        )
    return keys


def _usable_secret(secret: SecretStr) -> SecretStr:
    signing_keys(secret)
    return secret


def _usable_url(secret: SecretStr) -> SecretStr:
    url = secret.get_secret_value().strip()
    check_url(url, "http", "https")
    return SecretStr(url)


WebhookUrl = Annotated[SecretStr, AfterValidator(_usable_url)]
WebhookSecret = Annotated[SecretStr, AfterValidator(_usable_secret)]
