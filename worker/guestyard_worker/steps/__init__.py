"""What all kinds of job share: recording steps, running their tool calls within a budget, and checks."""
