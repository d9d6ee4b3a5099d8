"""Running a CTC model over the speech of a recording, for forced alignment."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import numpy as np

from earmark.alignment.alphabet import Alphabet
from earmark.alignment.emissions import ClipEmissions, convert_log_probs
from earmark.audio.loudness import normalize_loudness
from earmark.audio.samples import Span, Waveform
from earmark.errors import ModelError
from earmark.inference.model import AsrModel
from earmark.languages.registry import UNDETERMINED_LANGUAGE, Language
from earmark.models.base import FLOAT32_CONFIG, InferenceConfig, Recognizer


@runtime_checkable
class _FrameClassifier(Protocol):
    """The part of CtcRecognizer that alignment needs. Importing that class would import torch."""

    @property
    def vocabulary(self) -> list[str]: ...

    def select_language(self, language: str | None) -> None: ...

    def compute_log_probs(self, clips: Sequence[Waveform]) -> list[np.ndarray]: ...


def create_alphabet(model: AsrModel, language: Language) -> Alphabet:
    """Return the alphabet of `model` for `language`, or raise ModelError if it is not a CTC model."""
    with model.lock_recognizer() as recognizer:
        return Alphabet(_prepare_classifier(model, recognizer, language).vocabulary, language)


def compute_clip_emissions(
    model: AsrModel,
    alphabet: Alphabet,
    clips: Sequence[Waveform],
    spans: Sequence[Span],
    config: InferenceConfig = FLOAT32_CONFIG,
) -> list[ClipEmissions]:
    """Run `model` with `config` on `clips`, which are the audio of `spans`."""
    clips = [normalize_loudness(clip) for clip in clips]
    with model.lock_recognizer(config) as recognizer:
        log_probs = _prepare_classifier(model, recognizer, alphabet.language).compute_log_probs(clips)
    return [convert_log_probs(values, span, alphabet) for values, span in zip(log_probs, spans, strict=True)]


def get_model_language(language: Language) -> str | None:
    """Return the argument that a model takes for `language`, which is None if it is undetermined."""
    return None if language.code == UNDETERMINED_LANGUAGE else language.code


def _prepare_classifier(model: AsrModel, recognizer: Recognizer, language: Language) -> _FrameClassifier:
    if not isinstance(recognizer, _FrameClassifier):
        raise ModelError(f"{model.spec.name} is not a CTC model.")
    # Called for each batch, because another job may have selected another MMS adapter.
    recognizer.select_language(get_model_language(language))
    return recognizer
