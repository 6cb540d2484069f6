"""The `guestyard` command."""

import gc

# At Python's 700, waking a thousand tasks sets off collections, and a full one stops them all for 0.2 s.
# It is set before any other import, because importing sets them off too.
YOUNG_OBJECTS = 10_000
gc.set_threshold(YOUNG_OBJECTS)
