"""Speed benchmarks: inference and training against baselines, and user-visible latency."""
