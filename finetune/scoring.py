"""The error rates on dev that select checkpoints, fusion weights and stages."""

from collections.abc import Sequence
from typing import NamedTuple

from earmark.evaluation.comparison import CER_FALLBACK_WER_THRESHOLD
from earmark.evaluation.metrics import Metric, compute_error_counts, count_edits, select_primary_metric
from earmark.formats.manifest import ManifestEntry
from earmark.languages.registry import Language


class DevScore(NamedTuple):
    """Error rates on dev, as fractions."""

    wer: float
    cer: float
    punctuated_wer: float
    selection_score: float  # lower is better


def score_hypotheses(entries: Sequence[ManifestEntry], hypotheses: Sequence[str]) -> DevScore:
    """Score `hypotheses`. The selection score averages WER and CER, as WER is noisy on a small dev."""
    languages = [entry.language_rules for entry in entries]
    references = [entry.text or "" for entry in entries]
    counts = compute_error_counts(references, hypotheses, languages)
    wer, cer = counts[Metric.WER].rate, counts[Metric.CER].rate
    selection_score = cer if select_primary_metric(languages) == Metric.CER else (wer + cer) / 2
    punctuated = count_edits(
        (_split_with_punctuation(reference, language), _split_with_punctuation(hypothesis, language))
        for reference, hypothesis, language in zip(references, hypotheses, languages, strict=True)
    )
    return DevScore(wer, cer, punctuated.rate, selection_score)


def _split_with_punctuation(text: str, language: Language) -> list[str]:
    return language.normalize_for_training(text).lower().split()


def select_report_metric(entries: Sequence[ManifestEntry], base_score: DevScore | None) -> Metric:
    """Return the primary metric of `entries`, or CER if the base model gets nearly every word wrong."""
    if base_score and base_score.wer > CER_FALLBACK_WER_THRESHOLD:
        return Metric.CER
    return select_primary_metric([entry.language_rules for entry in entries])
