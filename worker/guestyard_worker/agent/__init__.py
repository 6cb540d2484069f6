"""The agent loop, its tools, and what drives it: a model, a script or a recording."""
