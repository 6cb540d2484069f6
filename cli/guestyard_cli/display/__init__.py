"""All that is drawn at the terminal, and read from it."""
