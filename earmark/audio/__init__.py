"""Audio decoding, loudness normalization, voice activity detection (VAD) and segmentation."""
