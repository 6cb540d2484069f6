"""The calls that a job's owner makes in its guest."""
