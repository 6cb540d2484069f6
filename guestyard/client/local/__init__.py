"""The client's own disk: packing a folder for a job, and taking the job's files or its change back."""
