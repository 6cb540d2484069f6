"""Guestyard as a sandbox of Inspect. Only Inspect loads `sandbox`, through an entry point."""

from guestyard.inspect.config import GuestyardConfig

__all__ = ["GuestyardConfig"]
