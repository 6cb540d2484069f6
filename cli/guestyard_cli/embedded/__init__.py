"""Running the service inside a command, for a user who has no deployment."""
