"""Saved files in the blob store: how a save is laid out, read, shared between jobs and removed."""
