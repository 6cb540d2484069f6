"""The agent's own tools over MCP, for a client that brings its own model."""
