"""The kinds of job. Each drives a guest in its own way, and `registry.py` lists them."""
