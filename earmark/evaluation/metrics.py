"""Word and character error rates, computed on text that is normalized for scoring."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field
from rapidfuzz.distance import Levenshtein

from earmark.errors import EarmarkError
from earmark.evaluation.pairing import read_paired_lines
from earmark.languages.registry import Language
from earmark.languages.uzbek import join_clitics

# The characters that the Uzbek model card retains when it scores with punctuation.
UZBEK_PUNCTUATED_VOCABULARY = "abcdefghijklmnopqrstuvwxyz'.,?!"


class Metric(StrEnum):
    """An error rate. The last two are defined for Uzbek only."""

    WER = "wer"
    CER = "cer"
    WER_CANONICAL = "wer_canonical"
    WER_PUNCTUATED = "wer_punctuated"


METRIC_LABELS = {
    Metric.WER: "WER",
    Metric.CER: "CER",
    Metric.WER_CANONICAL: "WER, clitics joined",
    Metric.WER_PUNCTUATED: "WER with punctuation",
}


class ResultModel(BaseModel):
    """The base class of result schemas. Aliases are the JSON keys, so dump with `by_alias=True`."""

    model_config = ConfigDict(frozen=True, validate_by_name=True)


class ErrorRates(ResultModel):
    """Corpus-level error rates as fractions. Serialization omits the rates that do not apply."""

    wer: float
    cer: float
    wer_canonical: float | None = Field(default=None, exclude_if=lambda rate: rate is None)
    wer_punctuated: float | None = Field(default=None, exclude_if=lambda rate: rate is None)
    metric: Metric  # the primary one

    def get_rates(self) -> dict[Metric, float]:
        """Return the rates that apply, by metric."""
        rates = {metric: getattr(self, metric.value) for metric in Metric}
        return {metric: rate for metric, rate in rates.items() if rate is not None}


class EditDistance(NamedTuple):
    """The Levenshtein distance of one utterance, and the length of its reference in the same tokens."""

    edit_count: int
    reference_length: int


@dataclass(frozen=True)
class ErrorCounts:
    """Edit counts and reference lengths, with one element per utterance."""

    edit_counts: NDArray[np.int64]
    reference_lengths: NDArray[np.int64]

    @property
    def rate(self) -> float:
        """The total edit count divided by the total reference length."""
        total_length = self.reference_lengths.sum()
        if total_length == 0:
            raise EarmarkError("The references contain no words, so the error rate is undefined.")
        return float(self.edit_counts.sum() / total_length)

    def subtract_edits(self, baseline: "ErrorCounts") -> "ErrorCounts":
        """Return the change in each edit count from `baseline`, which has the same references."""
        return ErrorCounts(self.edit_counts - baseline.edit_counts, self.reference_lengths)

    def select_rows(self, indices: Sequence[int]) -> "ErrorCounts":
        """Return the counts of the utterances at `indices`."""
        return ErrorCounts(self.edit_counts[list(indices)], self.reference_lengths[list(indices)])


def compute_error_counts(
    references: Sequence[str], hypotheses: Sequence[str], languages: Sequence[Language]
) -> dict[Metric, ErrorCounts]:
    """Count edits for every metric that the model cards of `languages` report, one item per utterance."""
    word_pairs = []
    character_pairs = []
    normalized_pairs = []
    for raw_reference, raw_hypothesis, language in zip(references, hypotheses, languages, strict=True):
        reference = language.normalize_for_scoring(raw_reference)
        hypothesis = language.normalize_for_scoring(raw_hypothesis)
        normalized_pairs.append((reference, hypothesis))
        word_pairs.append((reference.split(), hypothesis.split()))
        character_pairs.append(
            (language.select_cer_characters(reference), language.select_cer_characters(hypothesis))
        )
    counts = {Metric.WER: count_edits(word_pairs), Metric.CER: count_edits(character_pairs)}

    if {language.code for language in languages} == {"uz"}:

        def tokenize_with_punctuation(text: str) -> list[str]:
            return languages[0].normalize_for_training(text, UZBEK_PUNCTUATED_VOCABULARY).split()

        counts[Metric.WER_CANONICAL] = count_edits(
            (join_clitics(reference).split(), join_clitics(hypothesis).split())
            for reference, hypothesis in normalized_pairs
        )
        counts[Metric.WER_PUNCTUATED] = count_edits(
            (tokenize_with_punctuation(reference), tokenize_with_punctuation(hypothesis))
            for reference, hypothesis in zip(references, hypotheses, strict=True)
        )
    return counts


def compute_error_rates(error_counts: dict[Metric, ErrorCounts], primary_metric: Metric) -> ErrorRates:
    """Reduce the result of `compute_error_counts` to one rate per metric."""
    rates = {metric.value: counts.rate for metric, counts in error_counts.items()}
    return ErrorRates(metric=primary_metric, **rates)


def score_files(
    reference_path: Path,
    hypothesis_path: Path,
    language: Language,
    *,
    has_ids: bool | None = None,
    on_message: Callable[[str], None] | None = None,
) -> ErrorRates:
    """Score two text files with one utterance per line, paired as in `read_paired_lines`.

    `on_message` is told if lines were paired by ID, and which IDs have no hypothesis.
    """
    references, hypotheses, messages = read_paired_lines(reference_path, hypothesis_path, has_ids)
    if not any(language.tokenize_text(line) for line in references):
        raise EarmarkError(f"{reference_path} contains no words, so the error rate is undefined.")
    if on_message is not None:
        for message in messages:
            on_message(message)
    counts = compute_error_counts(references, hypotheses, [language] * len(references))
    return compute_error_rates(counts, select_primary_metric([language]))


def select_primary_metric(languages: Sequence[Language]) -> Metric:
    """Return WER if most of `languages` separate words with spaces, and CER otherwise."""
    spaced_count = sum(language.has_word_spaces for language in languages)
    return Metric.WER if spaced_count > len(languages) / 2 else Metric.CER


def compute_edit_distance(reference: str, hypothesis: str, language: Language) -> EditDistance:
    """Compare one utterance in words, or in characters if `language` has no word spaces."""
    reference_tokens = language.tokenize_text(reference)
    edit_count = Levenshtein.distance(reference_tokens, language.tokenize_text(hypothesis))
    return EditDistance(edit_count, len(reference_tokens))


def count_edits(token_pairs: Iterable[tuple[Sequence[str], Sequence[str]]]) -> ErrorCounts:
    """Count the edits between the reference and the hypothesis tokens of each of `token_pairs`."""
    edit_counts = []
    reference_lengths = []
    for reference, hypothesis in token_pairs:
        edit_counts.append(Levenshtein.distance(reference, hypothesis))
        reference_lengths.append(len(reference))
    return ErrorCounts(np.array(edit_counts, np.int64), np.array(reference_lengths, np.int64))
