"""Model loading, compute type selection, batching and caching."""
