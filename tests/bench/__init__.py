"""Benchmarks beside other tools. docs/performance.md has the figures and the method."""
