"""The command line's tables and status messages."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from tabulate import tabulate

from earmark.audio.samples import format_timestamp
from earmark.evaluation.comparison import format_comparison
from earmark.evaluation.metrics import METRIC_LABELS, ErrorRates, Metric
from earmark.formats.manifest import Split
from earmark.utils.console import format_progress, print_status
from earmark.utils.progress import ProgressEvent, ProgressStage

if TYPE_CHECKING:
    from annotate.jobs.progress import JobStatus, ModelProgress
    from annotate.training.promotion import PromotionProgress, PromotionResult
    from demo.api.status import LanguageStatus
    from earmark.checkpoints.catalog import Catalog, ModelSpec
    from earmark.evaluation.evaluator import EvaluationSummary
    from earmark.inference.calibration_cache import CalibrationCache

MAX_WORST_CLIPS = 5


def format_table(headers: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Return a plain text table. Cells are never parsed as numbers, so a speaker named 007 is unchanged."""
    return tabulate(rows, headers, tablefmt="plain", disable_numparse=True)


def format_model_table(catalog: "Catalog", calibration_cache: "CalibrationCache") -> str:
    """Return a table of the catalog's models and the registered fine-tunes."""
    from earmark.checkpoints.download import find_cached_checkpoint
    from earmark.inference.calibration_cache import format_calibration_summary

    rows = []
    for name, spec in (catalog.list_base_models() | catalog.list_registered_models()).items():
        checkpoint_path = find_cached_checkpoint(spec)
        compute_types = ""
        if checkpoint_path:
            compute_types = format_calibration_summary(calibration_cache.get_summaries(checkpoint_path))
        access = "gated" if spec.gated else "open"
        downloaded = "yes" if checkpoint_path else "no"
        rows.append(
            [name, _format_languages(spec), access, downloaded, compute_types, spec.license, spec.source]
        )
    return format_table(
        ["model", "languages", "access", "downloaded", "compute type", "license", "source"], rows
    )


def _format_languages(spec: "ModelSpec") -> str:
    from earmark.checkpoints.catalog import MAX_SPECIALIZED_LANGUAGES

    if spec.base_only:
        return "(base model only)"
    if len(spec.languages) > MAX_SPECIALIZED_LANGUAGES:
        return f"{len(spec.languages)} languages"
    return " ".join(spec.languages)


def format_error_rates(error_rates: ErrorRates) -> str:
    """Return one line for each metric, with the primary metric first."""
    rates = error_rates.get_rates()
    return "\n".join(f"{METRIC_LABELS[metric]}: {rates[metric]:.2%}" for metric in _sort_metrics(error_rates))


def _sort_metrics(error_rates: ErrorRates) -> list[Metric]:
    return sorted(error_rates.get_rates(), key=lambda metric: metric != error_rates.metric)


def format_evaluations(summaries: Sequence["EvaluationSummary"]) -> str:
    """Return the results of several models on one manifest: totals, speakers, and each model's errors."""
    sections = [_format_totals_table(summaries)]
    if len(summaries) > 1:
        sections.append(_format_paired_differences(summaries))
    if summaries[0].speakers:
        sections.append(_format_speaker_table(summaries))
    sections += [_format_error_details(summary) for summary in summaries if summary.worst_clips]
    return "\n\n".join(sections)


def _format_totals_table(summaries: Sequence["EvaluationSummary"]) -> str:
    first = summaries[0]
    metrics = _sort_metrics(first)
    interval_header = f"95% CI of {METRIC_LABELS[first.metric]}, over {first.resampling_unit}"
    headers = [
        "model",
        *(METRIC_LABELS[metric] for metric in metrics),
        interval_header,
        "RTFx",
        "compute type",
    ]
    rows = [
        [
            summary.model,
            *(f"{summary.get_rates()[metric]:.2%}" for metric in metrics),
            "{:.2%} to {:.2%}".format(*summary.confidence_interval),
            f"{summary.rtfx:.1f}",
            summary.compute_type,
        ]
        for summary in summaries
    ]
    return format_table(headers, rows)


def _format_paired_differences(summaries: Sequence["EvaluationSummary"]) -> str:
    lines = []
    for summary in summaries:
        if comparison := summary.comparison:
            lower_bound, upper_bound = comparison.confidence_interval
            outcome = "significant" if comparison.is_significant else "inconclusive"
            lines.append(
                f"{METRIC_LABELS[summary.metric]} of {summary.model} minus {comparison.baseline_model}: "
                f"{100 * comparison.difference:+.2f} points (paired 95% CI {100 * lower_bound:+.2f} to "
                f"{100 * upper_bound:+.2f}), {outcome}."
            )
    return "\n".join(lines)


def _format_speaker_table(summaries: Sequence["EvaluationSummary"]) -> str:
    first = summaries[0]
    rows = []
    for speaker, first_result in first.speakers.items():
        results = [summary.speakers[speaker] for summary in summaries]
        rates = [result.cer if first.metric == Metric.CER else result.wer for result in results]
        rows.append([speaker, first_result.clip_count, *(f"{rate:.2%}" for rate in rates)])
    return format_table(["speaker", "clips", *(summary.model for summary in summaries)], rows)


def _format_error_details(summary: "EvaluationSummary") -> str:
    lines = [f"Worst clips for {summary.model}"]
    for clip in summary.worst_clips[:MAX_WORST_CLIPS]:
        lines.append(f"  {clip.file}: {clip.error_count} errors")
        lines.append(f"    reference:  {clip.reference}")
        lines.append(f"    hypothesis: {clip.hypothesis}")
    lines.append(f"Most frequent substitutions for {summary.model}")
    for substitution in summary.substitutions:
        lines.append(f"  {substitution.count} x {substitution.reference} -> {substitution.hypothesis}")
    return "\n".join(lines)


def format_status_table(statuses: Mapping[str, "LanguageStatus"]) -> str:
    """Return a table of each language's segment counts, and its reviewed minutes by split."""
    if not statuses:
        return "Nothing is in review yet."
    headers = ["language", "awaiting draft", "to review", "reviewed", "flagged"]
    headers += [f"{split} min" for split in Split]
    rows = [
        [
            code,
            status.waiting,
            status.to_review,
            status.reviewed,
            status.flagged,
            *(f"{status.seconds[split] / 60:.1f}" for split in Split),
        ]
        for code, status in statuses.items()
    ]
    return format_table(headers, rows)


def format_import_summary(status: "JobStatus") -> str:
    """Return how many segments an import added, changed and left unchanged, and how much it skipped."""
    noun = "segment" if status.added_segment_count == 1 else "segments"
    counts = {
        "Changed": status.changed_segment_count,
        "Unchanged": status.unchanged_segment_count,
        "Rows or files skipped": status.skipped_count,
    }
    sentences = [f"{label}: {count}." for label, count in counts.items() if count]
    return " ".join([f"Added {status.added_segment_count} {noun}.", *sentences])


def print_job_status(status: "JobStatus") -> None:
    """Show a running job's `status` on the status line."""
    print_status(format_job_status(status))


def format_job_status(status: "JobStatus") -> str:
    """Return why the job is waiting, or else what its models are doing, or else its stage."""
    from annotate.jobs.progress import JobStage, ModelStage

    if status.queue_position:
        return f"Queue position {status.queue_position}"
    if status.blocking_error:
        return status.blocking_error
    model_statuses = [
        f"{name}: {_format_model_progress(progress)}"
        for name, progress in status.models.items()
        if progress.stage != ModelStage.IDLE
    ]
    if model_statuses:
        return "; ".join(model_statuses)
    if status.stage == JobStage.READING and (reading := status.reading):
        position = format_timestamp(reading.decoded_samples)
        return f"Reading file {reading.file_number} of {reading.file_count}: {position}"
    if status.stage == JobStage.DIARIZING:
        return f"Finding speakers: {status.diarization_percent}%"
    return status.stage.replace("_", " ").capitalize()


def _format_model_progress(progress: "ModelProgress") -> str:
    from annotate.jobs.progress import ModelStage

    if progress.stage == ModelStage.DOWNLOADING:
        return _format_download(progress.completed, progress.total)
    if progress.stage == ModelStage.TRANSCRIBING:
        return f"{progress.completed:,} of {progress.total:,} segments"
    return progress.stage.capitalize()


def _format_download(completed_bytes: int, total_bytes: int) -> str:
    return format_progress(
        ProgressEvent(ProgressStage.DOWNLOADING_MODEL, completed_bytes, total_bytes or None)
    )


def format_promotion_progress(progress: "PromotionProgress") -> str:
    """Return a status line for the comparison that precedes a promotion."""
    from annotate.training.promotion import PromotionStage

    if progress.stage == PromotionStage.DOWNLOADING:
        return f"{progress.model}: {_format_download(progress.completed, progress.total)}"
    return f"{progress.model}: Evaluating {progress.completed:,} of {progress.total:,} test clips"


def format_promotion(result: "PromotionResult") -> str:
    """Return the new active model, and the comparison that justified the promotion."""
    if result.comparison is None:
        reason = "It was forced, with no comparison."
    else:
        reason = f"Against {result.baseline_model}: {format_comparison(result.comparison)}"
    return f"{result.model} now drafts {result.language}. {reason}"
