"""All that differs between systems: `posix` and `windows` offer the same names."""

import sys

if sys.platform == "win32":
    from . import windows as system
else:
    from . import posix as system

__all__ = ["system"]
