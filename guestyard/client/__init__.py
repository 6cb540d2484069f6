"""The Python client. It needs no settings, no Redis and no blob store."""
