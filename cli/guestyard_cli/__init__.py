"""The `guestyard` command."""
