"""The Whisper family: encoder-decoder models."""
