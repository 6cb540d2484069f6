"""Guests: providers, the pool, its upkeep and the resident runner. Knows nothing of agents or HTTP."""
