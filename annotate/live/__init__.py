"""Live transcription on the server: sessions, and the storage of their audio and drafts."""
