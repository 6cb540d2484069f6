"""Writes the reference pages for settings and commands from the code."""
