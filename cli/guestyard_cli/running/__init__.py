"""What the commands share to start a job, find it again, and take its work."""
