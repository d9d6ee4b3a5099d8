"""The OpenAI-compatible transcription API."""
