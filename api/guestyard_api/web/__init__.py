"""What the routes share: keys, errors, bodies, links and streams."""
