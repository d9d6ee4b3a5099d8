"""Readers and writers for manifests, subtitles and transcripts."""
