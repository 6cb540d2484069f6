"""The loop in which a model does a task, with its context, plan, helpers and review."""
