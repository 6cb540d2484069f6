"""The HTTP API: authenticates, validates and calls the store. Any replica serves any request."""
