"""The `sandbox` provider: guests made with bubblewrap, on the worker's own kernel."""
