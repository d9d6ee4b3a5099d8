"""The test, on dev, of whether a fine-tuned Whisper model may join segments into windows."""

from collections.abc import Sequence
from dataclasses import replace

from earmark.checkpoints.catalog import ModelSpec
from earmark.evaluation.evaluator import evaluate_model
from earmark.formats.manifest import RecordingPosition
from earmark.inference.model import AsrModel
from earmark.models.base import Recognizer
from finetune.dataset import Utterance, sample_evenly
from finetune.scoring import score_hypotheses

MAX_CHECK_SECONDS = 600
# Joining is faster, and gains context that unrelated dev clips cannot show, so a tie counts for it.
MAX_RELATIVE_ERROR_INCREASE = 0.02


def check_window_accuracy(recognizer: Recognizer, dev: Sequence[Utterance]) -> bool:
    """Return whether `recognizer` transcribes `dev` as well in joined windows as clip by clip."""
    if not dev:
        return False
    entries = [utterance.entry for utterance in sample_evenly(dev, MAX_CHECK_SECONDS)]
    # As one recording, so that a dev set of separate files is joined too.
    entries = [
        replace(entry, recording_position=RecordingPosition("dev", index))
        for index, entry in enumerate(entries)
    ]

    def compute_score(joins_segments: bool) -> float:
        spec = ModelSpec("The new model", "", joins_segments=joins_segments)
        evaluation = evaluate_model(entries, AsrModel.from_recognizer(spec, recognizer))
        return score_hypotheses(entries, evaluation.hypotheses).selection_score

    return compute_score(True) <= (1 + MAX_RELATIVE_ERROR_INCREASE) * compute_score(False)
