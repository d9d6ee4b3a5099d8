"""Speaker diarization: local segmentation, speaker embeddings and clustering."""
