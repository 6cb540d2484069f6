"""Recovers tool calls that a model wrote as text, and that its server passed on as such."""
