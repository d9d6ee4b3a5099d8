"""Training runs, registered models and promotion."""
