"""Benchmarks. `python -m benchmarks --help` runs them; docs/performance.md has the method."""
