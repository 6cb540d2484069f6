"""Serves the people who use a job's guest themselves, beside whatever the job is doing."""
