"""Forced alignment of untimed text, and word times for corrected text."""
