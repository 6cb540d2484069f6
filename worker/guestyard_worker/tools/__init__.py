"""Tools that act on a guest. Each takes a `Guest` and gives a `ToolResult`, and knows nothing of jobs."""
