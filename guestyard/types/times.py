"""Reads a time that a person has written."""

import re
from contextlib import suppress
from datetime import datetime, tzinfo
from functools import partial

_RULE = "must be a date or time such as 2030-01-31 or 2030-01-31T08:00, or seconds since 1970"
_LAST_SECOND = 10**11


def seconds_since_1970(text: str, zone: tzinfo | None) -> float:
    """`zone` is for a time that names none, and None is this machine's. Raises ValueError."""
    # Eight digits can be a date, such as 20300131. As seconds they would be a time before 1974.
    as_date = partial(_of_date, zone=zone)
    for parse in (as_date, float) if re.fullmatch(r"[0-9]{8}", text) else (float, as_date):
        with suppress(ValueError, OverflowError):
            if abs(seconds := parse(text)) < _LAST_SECOND:
                return seconds
    raise ValueError(_RULE)


def _of_date(text: str, zone: tzinfo | None) -> float:
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
