"""Real parts and stand-ins that tests and benchmarks start on loopback."""
