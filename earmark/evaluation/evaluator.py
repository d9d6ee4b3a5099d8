"""Transcribing the entries of a manifest, and summarizing the errors."""

import time
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from pydantic import Field

from earmark.audio.samples import Waveform, to_seconds
from earmark.datasets.loading import iter_utterance_audio
from earmark.decoding.hotwords import Glossary
from earmark.evaluation.alignment import count_substitutions
from earmark.evaluation.bootstrap import (
    MIN_RESAMPLING_GROUPS,
    ResamplingUnit,
    assign_resampling_groups,
    compute_confidence_interval,
)
from earmark.evaluation.metrics import (
    ErrorCounts,
    ErrorRates,
    Metric,
    ResultModel,
    compute_error_counts,
    compute_error_rates,
    select_primary_metric,
)
from earmark.evaluation.normalizers import CARD_LANGUAGE, Normalizer
from earmark.formats.manifest import ManifestEntry
from earmark.inference.batching import MAX_BATCH_CLIPS, iter_window_batches, iter_windows
from earmark.inference.calibration import resolve_inference_config
from earmark.inference.model import AsrModel
from earmark.languages.registry import Language
from earmark.settings import NO_AUDIO_LIMITS, AudioLimits
from earmark.transcript import ComputeType
from earmark.utils.prefetch import iter_prefetched
from earmark.utils.progress import ProgressCallback, ProgressEvent, ProgressStage

MAX_LISTED_ITEMS = 10  # applies to the worst clips and to the most frequent substitutions


@dataclass(frozen=True)
class Evaluation:
    """One model's hypotheses for `entries`. The three sequences are parallel."""

    entries: Sequence[ManifestEntry]
    hypotheses: list[str]
    durations_seconds: list[float]
    inference_seconds: float
    compute_type: ComputeType = ComputeType.FLOAT32
    normalizer: Normalizer = Normalizer.EARMARK

    @property
    def references(self) -> list[str]:
        """The reference text of each entry."""
        return [entry.text or "" for entry in self.entries]

    @property
    def languages(self) -> list[Language]:
        """The rules by which each entry is scored."""
        if self.normalizer == Normalizer.CARD:
            return [CARD_LANGUAGE] * len(self.entries)
        return [entry.language_rules for entry in self.entries]

    @property
    def speakers(self) -> list[str | None]:
        """The speaker of each entry."""
        return [entry.speaker for entry in self.entries]

    @cached_property
    def error_counts(self) -> dict[Metric, ErrorCounts]:
        """The edit counts of each entry, by metric."""
        return compute_error_counts(self.references, self.hypotheses, self.languages)

    def group_by_speaker(self) -> dict[str, list[int]]:
        """Return the entry indices of each named speaker who has at least one reference token."""
        return self._group_indices(self.speakers)

    def group_by_language(self) -> dict[str, list[int]]:
        """Return the entry indices of each language code that has at least one reference token."""
        return self._group_indices([entry.language for entry in self.entries])

    def select_rows(self, indices: Sequence[int]) -> "Evaluation":
        """Return the evaluation of the entries at `indices`. `inference_seconds` remains the total."""
        return Evaluation(
            entries=[self.entries[index] for index in indices],
            hypotheses=[self.hypotheses[index] for index in indices],
            durations_seconds=[self.durations_seconds[index] for index in indices],
            inference_seconds=self.inference_seconds,
            compute_type=self.compute_type,
            normalizer=self.normalizer,
        )

    def _group_indices(self, labels: Sequence[str | None]) -> dict[str, list[int]]:
        indices_by_label = defaultdict(list)
        scorable_labels = set()
        rows = zip(labels, self.references, self.languages, strict=True)
        for index, (label, reference, language) in enumerate(rows):
            if not label:
                continue
            indices_by_label[label].append(index)
            if language.tokenize_text(reference):
                scorable_labels.add(label)
        return {label: indices_by_label[label] for label in sorted(scorable_labels)}


class SpeakerErrorRates(ResultModel):
    """The error rates of one speaker's clips."""

    clip_count: int = Field(alias="clips")
    wer: float
    cer: float


class ClipErrors(ResultModel):
    """One clip's edit count in the primary metric, with both texts."""

    file: str
    error_count: int = Field(alias="errors")
    reference: str
    hypothesis: str


class Substitution(ResultModel):
    """How often one reference token was transcribed as another token."""

    reference: str
    hypothesis: str
    count: int


class PairedDifference(ResultModel):
    """A model's error rate minus that of a baseline on the same clips, in the primary metric."""

    baseline_model: str = Field(alias="baseline")
    difference: float  # negative if the model is better
    confidence_interval: tuple[float, float] = Field(alias="interval")  # 95%, by paired bootstrap
    # The interval excludes 0, and is over enough independent groups to be reliable.
    is_significant: bool = Field(alias="significant")


class EvaluationSummary(ErrorRates):
    """The result of `earmark evaluate` for one model."""

    model: str
    compute_type: ComputeType
    confidence_interval: tuple[float, float] = Field(alias="interval")  # 95%, of the primary metric
    resampling_unit: ResamplingUnit = Field(alias="interval_over")
    clip_count: int = Field(alias="clips")
    audio_seconds: float
    rtfx: float = Field(alias="speed")  # audio seconds per second of inference
    speakers: dict[str, SpeakerErrorRates]
    worst_clips: list[ClipErrors] = Field(alias="worst")
    substitutions: list[Substitution]
    normalizer: Normalizer = Normalizer.EARMARK
    comparison: PairedDifference | None = Field(default=None, exclude_if=lambda value: value is None)


def evaluate_model(
    entries: Sequence[ManifestEntry],
    model: AsrModel,
    *,
    glossaries: Mapping[str | None, Glossary | None] | None = None,
    limits: AudioLimits = NO_AUDIO_LIMITS,
    on_progress: ProgressCallback | None = None,
) -> Evaluation:
    """Transcribe each of `entries` as one utterance, without VAD, using one compute type throughout.

    Entries of one recording share windows if the model joins segments, as they do when it serves.
    `glossaries` is keyed by `entry.language`. `on_progress` receives the number of completed clips.
    """
    indices_by_language = defaultdict(list)
    for index in sorted(range(len(entries)), key=lambda index: entries[index].recording_position or ()):
        indices_by_language[entries[index].language].append(index)

    def get_recording_key(item: tuple[int, Waveform]) -> Hashable:
        entry = entries[item[0]]
        if entry.recording_position:
            return entry.recording_position.recording_id
        return item[0] if entry.offset_seconds is None else entry.audio_path

    def iter_indexed_clips(language: str | None) -> Iterator[tuple[int, Waveform]]:
        indices = indices_by_language[language]
        for position, clip in iter_utterance_audio([entries[index] for index in indices], limits):
            yield indices[position], clip

    calibration_clips = {
        language: (clip for _, clip in iter_indexed_clips(language)) for language in indices_by_language
    }
    config = resolve_inference_config(model, calibration_clips, on_progress=on_progress)

    texts = [""] * len(entries)
    durations_seconds = [0.0] * len(entries)
    inference_seconds = 0.0
    completed_count = 0
    for language in indices_by_language:
        glossary = glossaries.get(language) if glossaries else None
        indexed_clips = iter_prefetched(iter_indexed_clips(language), MAX_BATCH_CLIPS)
        windows = iter_windows(indexed_clips, _count_samples, model.window_samples, get_recording_key)
        for window_batch in iter_window_batches(windows, _count_samples):
            batch = [item for window in window_batch for item in window]
            clips = [[clip for _, clip in window] for window in window_batch]
            start_time = time.perf_counter()
            hypotheses = model.transcribe_windows(clips, config, language, glossary)
            inference_seconds += time.perf_counter() - start_time
            for (index, clip), hypothesis in zip(batch, hypotheses, strict=True):
                texts[index] = hypothesis.text
                durations_seconds[index] = to_seconds(len(clip))
            completed_count += len(batch)
            if on_progress is not None:
                on_progress(ProgressEvent(ProgressStage.EVALUATING, completed_count, len(entries)))
    return Evaluation(entries, texts, durations_seconds, inference_seconds, config.compute_type)


def summarize_evaluation(evaluation: Evaluation, model_name: str) -> EvaluationSummary:
    """Compute the error rates, the confidence interval and the error breakdowns of `evaluation`."""
    error_counts = evaluation.error_counts
    metric = select_primary_metric(evaluation.languages)
    resampling_unit, groups = _assign_groups(evaluation)
    speakers = {
        speaker: SpeakerErrorRates(
            clip_count=len(indices),
            wer=error_counts[Metric.WER].select_rows(indices).rate,
            cer=error_counts[Metric.CER].select_rows(indices).rate,
        )
        for speaker, indices in evaluation.group_by_speaker().items()
    }
    substitutions = count_substitutions(evaluation.references, evaluation.hypotheses, evaluation.languages)
    audio_seconds = sum(evaluation.durations_seconds)
    return EvaluationSummary(
        **compute_error_rates(error_counts, metric).model_dump(),
        model=model_name,
        compute_type=evaluation.compute_type,
        normalizer=evaluation.normalizer,
        confidence_interval=compute_confidence_interval(error_counts[metric], groups),
        resampling_unit=resampling_unit,
        clip_count=len(evaluation.entries),
        audio_seconds=audio_seconds,
        rtfx=audio_seconds / evaluation.inference_seconds,
        speakers=speakers,
        worst_clips=_find_worst_clips(evaluation, metric),
        substitutions=[
            Substitution(reference=reference, hypothesis=hypothesis, count=count)
            for (reference, hypothesis), count in substitutions.most_common(MAX_LISTED_ITEMS)
        ],
    )


def compute_paired_difference(
    baseline: Evaluation, candidate: Evaluation, baseline_name: str
) -> PairedDifference:
    """Compare `candidate` with `baseline` on identical resamples. Both must cover the same entries."""
    metric = select_primary_metric(baseline.languages)
    differences = candidate.error_counts[metric].subtract_edits(baseline.error_counts[metric])
    resampling_unit, groups = _assign_groups(baseline)
    lower_bound, upper_bound = compute_confidence_interval(differences, groups)
    return PairedDifference(
        baseline_model=baseline_name,
        difference=differences.rate,
        confidence_interval=(lower_bound, upper_bound),
        is_significant=resampling_unit != ResamplingUnit.CLIPS and not lower_bound <= 0 <= upper_bound,
    )


def _count_samples(item: tuple[int, Waveform]) -> int:
    return len(item[1])


def _assign_groups(evaluation: Evaluation) -> tuple[ResamplingUnit, Sequence[Hashable]]:
    resampling_unit, groups = assign_resampling_groups(evaluation.speakers, evaluation.durations_seconds)
    if len(set(groups)) < MIN_RESAMPLING_GROUPS:
        return ResamplingUnit.CLIPS, range(len(evaluation.entries))
    return resampling_unit, groups


def _find_worst_clips(evaluation: Evaluation, metric: Metric) -> list[ClipErrors]:
    edit_counts = evaluation.error_counts[metric].edit_counts
    indices = sorted(edit_counts.nonzero()[0].tolist(), key=lambda index: -edit_counts[index])
    return [
        ClipErrors(
            file=str(evaluation.entries[index].audio_path),
            error_count=int(edit_counts[index]),
            reference=evaluation.entries[index].text or "",
            hypothesis=evaluation.hypotheses[index],
        )
        for index in indices[:MAX_LISTED_ITEMS]
    ]
