"""The worker: takes jobs from the ready stream and runs the agent in their guests."""
