"""One measure a module, each with `async def measure(site)`. Its docstring's first line is its title."""
