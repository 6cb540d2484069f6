"""Builds an image: a Debian system, a kernel that boots it, and its RAM once it has booted."""
