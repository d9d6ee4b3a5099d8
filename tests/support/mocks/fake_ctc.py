"""CTC output for known text, and a recognizer that returns it."""

import string
from dataclasses import dataclass, field

import numpy as np

from tests.support.mocks.fake_recognizer import FakeRecognizer

ENGLISH_VOCABULARY = ["", " ", "'", *string.ascii_uppercase]
FRAME_SAMPLES = 320
EDGE_FRAMES = 15  # VAD pads each clip by 0.3 s


def create_log_probs(tokens, vocabulary, frame_count):
    """Return log-probabilities with one peak for each of `tokens`, evenly spaced between silent edges."""
    class_indices = np.full(frame_count, vocabulary.index(""))
    frames = np.linspace(EDGE_FRAMES, frame_count - EDGE_FRAMES - 1, len(tokens)).round().astype(int)
    class_indices[frames] = [vocabulary.index(token) for token in tokens]
    log_probs = np.full((frame_count, len(vocabulary)), -12, np.float32)
    log_probs[np.arange(frame_count), class_indices] = 0
    return log_probs


@dataclass
class FakeCtcRecognizer(FakeRecognizer):
    """Emits the next of `clip_texts` for each clip that alignment passes, cyclically."""

    clip_texts: list = field(default_factory=list)
    vocabulary: list = field(default_factory=ENGLISH_VOCABULARY.copy)
    clip_count: int = 0

    def select_language(self, language):
        pass

    def compute_log_probs(self, clips):
        log_probs = []
        for clip in clips:
            text = self.clip_texts[self.clip_count % len(self.clip_texts)]
            log_probs.append(create_log_probs(text.upper(), self.vocabulary, len(clip) // FRAME_SAMPLES))
            self.clip_count += 1
        return log_probs
