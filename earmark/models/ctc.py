"""The base class of the CTC recognizers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from earmark.audio.samples import Waveform
from earmark.decoding.ctc import decode_ctc
from earmark.decoding.hotwords import Glossary
from earmark.decoding.language_model import NgramLanguageModel, load_language_model
from earmark.kernels.buckets import map_over_buckets
from earmark.kernels.parallel import map_over_cores
from earmark.models.base import InferenceConfig
from earmark.transcript import Hypothesis


class CtcRecognizer(ABC):
    """Decodes per-frame log-probabilities, with an optional n-gram language model and hotwords."""

    supports_hotwords = True
    max_input_samples: int
    module: Any
    size_bytes: int
    candidate_configs: list[InferenceConfig]

    def __init__(self, directory: Path, device: torch.device) -> None:
        """Load the language model in the checkpoint's `directory`, if there is one."""
        self.device = device
        self.language_model: NgramLanguageModel | None = load_language_model(directory)

    @property
    def supports_padding(self) -> bool:
        """Whether the network takes several clips at once."""
        return True

    @property
    @abstractmethod
    def vocabulary(self) -> list[str]:
        """The text of each output class: "" for the blank, and " " for the word delimiter."""

    @abstractmethod
    def create_variant(self, config: InferenceConfig) -> Self:
        """Return a copy of this float32 recognizer that computes as `config` specifies."""

    @abstractmethod
    def _compute_batch_log_probs(self, clips: Sequence[Waveform]) -> list[torch.Tensor]:
        """Return float32 CPU tensors shaped (frames, classes), without padding frames."""

    def select_language(self, language: str | None) -> None:  # noqa: B027 (most models have nothing to load)
        """Load the weights that are specific to `language`. Call this before `compute_log_probs`."""

    @torch.inference_mode()
    def compute_log_probs(self, clips: Sequence[Waveform]) -> list[np.ndarray]:
        """Return the log-probabilities of each of `clips`, shaped (frames, classes)."""
        if self.device.type == "cuda" and self.supports_padding:
            log_probs = map_over_buckets(self._compute_batch_log_probs, clips)
        else:
            log_probs = map_over_cores(self._compute_batch_log_probs, clips, self.device)
        return [clip_log_probs.numpy() for clip_log_probs in log_probs]

    def transcribe(
        self, clips: Sequence[Waveform], language: str | None, glossary: Glossary | None = None
    ) -> list[Hypothesis]:
        """Return a hypothesis for each of `clips`. A language model for another `language` is not used."""
        return self.start_transcription(clips, language, glossary)()

    def start_transcription(
        self, clips: Sequence[Waveform], language: str | None, glossary: Glossary | None = None
    ) -> Callable[[], list[Hypothesis]]:
        """Run the network on `clips`, and return a function that decodes its output on any thread."""
        self.select_language(language)
        language_model = self.language_model
        if language_model and language not in (None, language_model.language.code):
            language_model = None
        vocabulary = self.vocabulary
        outputs = list(zip(self.compute_log_probs(clips), clips, strict=True))
        return lambda: [
            self._format_hypothesis(decode_ctc(log_probs, vocabulary, len(clip), language_model, glossary))
            for log_probs, clip in outputs
        ]

    def _format_hypothesis(self, hypothesis: Hypothesis) -> Hypothesis:
        return hypothesis

    def save(self, directory: Path) -> None:
        """Write the language model, if there is one, to `directory`. Subclasses add their weights."""
        directory.mkdir(parents=True, exist_ok=True)
        if self.language_model:
            self.language_model.save(directory)
