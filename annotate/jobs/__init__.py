"""Background jobs: specs, scheduling, execution and results."""
