"""The web console: its static files, and the routes that only a person needs."""
