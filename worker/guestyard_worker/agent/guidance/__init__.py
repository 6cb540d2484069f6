"""The extra help that a small model gets. See docs/reference/small-models.md."""
