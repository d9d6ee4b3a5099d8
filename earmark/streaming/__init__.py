"""Transcription of audio while it arrives."""
