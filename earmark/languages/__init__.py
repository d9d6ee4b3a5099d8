"""Supported languages and their text normalization."""
