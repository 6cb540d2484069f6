"""The benchmarks. docs/reference/benchmarks.md has their figures and methods."""
