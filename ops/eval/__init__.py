"""A small set of checked tasks, to compare models and to judge changes to the agent."""
