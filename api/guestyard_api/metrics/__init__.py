"""The metrics that an API process reports."""
