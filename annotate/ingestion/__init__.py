"""Ingestion of audio files and imported text into the corpus."""
