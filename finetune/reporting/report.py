"""Building the TrainingReport, with warnings about what its significance test does not show."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import JsonValue

from earmark.checkpoints.catalog import ModelSpec, get_checkpoint_id
from earmark.datasets.leakage import count_leaked_clips
from earmark.datasets.loading import DatasetSplits
from earmark.evaluation.comparison import compare_models, create_untested_result, format_comparison
from earmark.evaluation.evaluator import Evaluation
from earmark.evaluation.metrics import Metric
from earmark.evaluation.report import ChangedUtterance, SpeakerResult, TrainingReport
from earmark.formats.manifest import ManifestEntry
from earmark.languages.normalization import compute_punctuation_rate
from earmark.languages.registry import UNDETERMINED_LANGUAGE
from earmark.speakers import get_speaker_identity
from finetune.punctuation import find_missing_formatting

MAX_EXAMPLES = 10  # of improvements, and of regressions


@dataclass(frozen=True)
class TrainingProvenance:
    """How a new model was made."""

    base_spec: ModelSpec
    base_path: Path
    splits: DatasetSplits
    metric: Metric
    fingerprints: set[str]  # of the clips that it was trained or selected on
    settings: dict[str, JsonValue]
    warnings: list[str] = field(default_factory=list)
    history: Mapping[str, object] = field(default_factory=dict)  # further fields of TrainingReport
    has_base_weights: bool = False  # so that the base model's calibration holds for it


def build_report(
    provenance: TrainingProvenance, evaluations: tuple[Evaluation, Evaluation] | None, fingerprints: set[str]
) -> TrainingReport:
    """Compare the base model's and the new model's `evaluations`. `fingerprints` include the ancestors'."""
    metric = provenance.metric
    comparison = compare_models(*evaluations, metric) if evaluations else create_untested_result(metric)
    leaked_clip_count = count_leaked_clips(provenance.splits.test, fingerprints)
    warnings = [*_iter_dataset_warnings(provenance), *provenance.warnings]
    if (
        evaluations
        and find_missing_formatting(evaluations[1].hypotheses, evaluations[0].hypotheses).punctuation
    ):
        before, after = (compute_punctuation_rate(evaluation.hypotheses) for evaluation in evaluations)
        warnings.append(
            f"It has lost punctuation: {after:.0%} of transcripts have any, down from {before:.0%}."
        )
    if leaked_clip_count:
        warnings.append(f"It has been trained on {leaked_clip_count} test clips, so it cannot be promoted.")
    report = TrainingReport(
        comparison=comparison,
        summary=format_comparison(comparison),
        warnings=warnings,
        leaked_clip_count=leaked_clip_count,
        improvements=[],
        regressions=[],
    )
    details = _build_details(*evaluations, metric) if evaluations else {}
    return report.model_copy(update={**details, **provenance.history})


def _build_details(base: Evaluation, finetuned: Evaluation, metric: Metric) -> dict[str, object]:
    base_counts, finetuned_counts = base.error_counts[metric], finetuned.error_counts[metric]
    changes = finetuned_counts.edit_counts - base_counts.edit_counts
    order = changes.argsort(kind="stable").tolist()

    def describe_change(index: int) -> ChangedUtterance:
        entry = base.entries[index]
        return ChangedUtterance(
            id=entry.id,
            file_name=entry.audio_path.name,
            language=entry.language,
            reference=entry.text or "",
            base_hypothesis=base.hypotheses[index],
            finetuned_hypothesis=finetuned.hypotheses[index],
        )

    return {
        "languages": {
            code: compare_models(base.select_rows(indices), finetuned.select_rows(indices), metric)
            for code, indices in base.group_by_language().items()
        },
        "speakers": {
            speaker: SpeakerResult(
                clip_count=len(indices),
                base_error_rate=base_counts.select_rows(indices).rate,
                finetuned_error_rate=finetuned_counts.select_rows(indices).rate,
            )
            for speaker, indices in base.group_by_speaker().items()
        },
        "improved_clip_count": int((changes < 0).sum()),
        "regressed_clip_count": int((changes > 0).sum()),
        "improvements": [describe_change(index) for index in order[:MAX_EXAMPLES] if changes[index] < 0],
        "regressions": [describe_change(index) for index in order[::-1][:MAX_EXAMPLES] if changes[index] > 0],
        "compute_types": {"base": str(base.compute_type), "finetuned": str(finetuned.compute_type)},
    }


def _iter_dataset_warnings(provenance: TrainingProvenance) -> Iterator[str]:
    def normalize_text(entry: ManifestEntry) -> str:
        return entry.language_rules.normalize_for_scoring(entry.text or "")

    splits, base_spec = provenance.splits, provenance.base_spec
    test_clips = f"of the {len(splits.test)} test clips"
    train_sentences = set(map(normalize_text, splits.train))
    if count := sum(normalize_text(entry) in train_sentences for entry in splits.test):
        yield f"{count} {test_clips} have a sentence that is also in training, which favors the new model."
    train_speakers = {get_speaker_identity(entry.speaker) for entry in splits.train} - {None}
    if count := sum(entry.speaker in train_speakers for entry in splits.test):
        yield f"{count} {test_clips} are from speakers who are also in training."
    if splits.summary and (count := splits.summary.test_draft_counts.get(get_checkpoint_id(base_spec), 0)):
        yield f"{count} {test_clips} were corrected from the base model's drafts, which favors that model."
    test_languages = {entry.language or UNDETERMINED_LANGUAGE for entry in splits.test}
    if untested := sorted(set(base_spec.languages) - test_languages):
        listed = ", ".join(untested) if len(untested) <= 5 else f"{len(untested)} other languages"
        yield f"The base model also serves {listed}, which test does not cover."
