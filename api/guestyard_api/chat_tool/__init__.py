"""The one blocking tool for a chat model, and the routes for a chat filter."""
