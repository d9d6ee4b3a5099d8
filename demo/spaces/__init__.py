"""Hosting on Hugging Face Spaces."""
