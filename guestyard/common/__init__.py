"""Plumbing that every process uses: logs, background tasks and HTTP."""
