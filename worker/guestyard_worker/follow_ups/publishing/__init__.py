"""Publishes a finished job to Gitea, as one release."""
