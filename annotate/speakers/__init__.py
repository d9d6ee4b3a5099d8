"""The speakers of stored recordings: applying diarization, and reviewers' edits."""
