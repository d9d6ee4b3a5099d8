"""Review benchmarks: editor latency, database scale, crash recovery and queue prioritization."""
