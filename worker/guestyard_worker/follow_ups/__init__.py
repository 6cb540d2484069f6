"""What follows a change of state: webhooks, and releases in Gitea."""
