"""Continuous replication of the data directory to a Hugging Face bucket."""
