"""Takes jobs from Redis with arq, runs one attempt at each, and reports the worker's health."""
