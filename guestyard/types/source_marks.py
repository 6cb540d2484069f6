"""The mark on a tar whose first entries git chose, so that they are tracked whatever a .gitignore says."""

import re
from collections.abc import Mapping


def tracked_mark(count: int) -> dict[str, str]:
    """A global PAX header. No tar program warns of a comment, and the count leaves out what is appended."""
    # Python cannot read a tar that has a header and no entry.
    return {"comment": f"guestyard: {count} tracked entries"} if count else {}


def tracked_count(global_headers: Mapping[str, str]) -> int:
    found = re.fullmatch(r"guestyard: ([0-9]{1,9}) tracked entries", global_headers.get("comment", ""))
    return int(found[1]) if found else 0
