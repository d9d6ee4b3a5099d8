"""Benchmarks of speed, accuracy and memory. docs/performance.md reports their results."""
