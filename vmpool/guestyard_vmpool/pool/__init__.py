"""Makes, pauses and destroys guests as the store's records say."""
