"""Dataset discovery, loading, metadata and test-set leakage checks."""
