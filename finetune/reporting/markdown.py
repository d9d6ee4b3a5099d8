"""The model card and report.md."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from huggingface_hub import ModelCardData
from tabulate import tabulate

from earmark.checkpoints.metadata import CURVES_FILE_NAME, MARKDOWN_REPORT_FILE_NAME, ModelMetadata
from earmark.decoding.language_model import LANGUAGE_MODEL_FILE_NAME
from earmark.evaluation.report import TrainingReport, TrainingStage
from earmark.utils.files import write_atomically

STAGE_LABELS = {
    TrainingStage.BASE: "Base model",
    TrainingStage.SUPERVISED: "Fine-tuning",
    TrainingStage.LANGUAGE_MODEL: "N-gram language model",
    TrainingStage.SELF_TRAINING: "Self-training",
}


def write_markdown_files(directory: Path, metadata: ModelMetadata, report: TrainingReport) -> None:
    """Write README.md and report.md. The card quotes no transcript and no speaker, so it can be published."""
    is_finetuned = (directory / CURVES_FILE_NAME).exists()
    warnings = (f"- {_escape_markdown(warning)}" for warning in report.warnings)  # one may quote a file name
    findings = ["\n".join([report.summary, "", *warnings])]
    if (directory / LANGUAGE_MODEL_FILE_NAME).exists():
        findings.append(
            f"The test scores include the n-gram language model, `{LANGUAGE_MODEL_FILE_NAME}`. "
            "A copy without that file runs without it, and may score worse."
        )
    if report.stages:
        findings.append(_format_stages(report))
    if is_finetuned:
        findings.append(f"![Training curves]({CURVES_FILE_NAME})")

    base_path = Path(metadata.base_model)
    base_name = _escape_markdown(base_path.name if base_path.is_absolute() else metadata.base_model)
    card_data = ModelCardData(language=metadata.languages, pipeline_tag="automatic-speech-recognition")
    card = [
        f"---\n{card_data.to_yaml()}\n---",
        f"# {base_name}, {'fine-tuned' if is_finetuned else 'with an n-gram language model'} by Earmark",
        f"The base model's license applies: {_escape_markdown(metadata.license)}. "
        f"The dataset's hash is `{metadata.dataset_hash}`.",
        *findings,
        _format_table(("setting", "value"), metadata.training_settings.items()),
    ]
    write_atomically(directory / "README.md", "\n\n".join(card) + "\n")
    sections = ["# Report", *findings, *_iter_report_sections(report)]
    write_atomically(directory / MARKDOWN_REPORT_FILE_NAME, "\n\n".join(sections) + "\n")


def _format_stages(report: TrainingReport) -> str:
    rows = [
        (
            STAGE_LABELS[result.stage],
            f"{result.dev_wer:.1%}",
            f"{result.dev_cer:.1%}",
            "yes" if result.is_accepted else "no",
        )
        for result in report.stages
    ]
    return _format_table(("stage", "dev WER", "dev CER", "kept"), rows)


def _iter_report_sections(report: TrainingReport) -> Iterable[str]:
    rates_by_column: dict[str, dict[str, tuple[float | None, float | None]]] = {
        "language": {
            code: (result.baseline_error_rate, result.candidate_error_rate)
            for code, result in report.languages.items()
        },
        "speaker": {
            name: (result.base_error_rate, result.finetuned_error_rate)
            for name, result in report.speakers.items()
        },
    }
    for column, rates in rates_by_column.items():
        if rates:
            yield f"## By {column}"
            rows = [(name, f"{before:.1%}", f"{after:.1%}") for name, (before, after) in rates.items()]
            yield _format_table((column, "before", "after"), rows)
    for title, utterances in (("Improvements", report.improvements), ("Regressions", report.regressions)):
        if utterances:
            yield f"## {title}"
            texts = [
                (item.file_name, item.reference, item.base_hypothesis, item.finetuned_hypothesis)
                for item in utterances
            ]
            yield _format_table(("file", "reference", "before", "after"), texts)
    if report.skipped_rows:
        yield "## Skipped rows"
        yield "\n".join(f"- {_escape_markdown(row)}" for row in report.skipped_rows)


def _format_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [[_escape_markdown(cell) for cell in row] for row in rows]
    return tabulate(cells, headers, "pipe", disable_numparse=True)


def _escape_markdown(value: object) -> str:
    """Put `value` on one line, with nothing that Markdown would take for markup."""
    return re.sub(r"[\\`*_\[\]<>|&#~$]", r"\\\g<0>", " ".join(str(value).split()))
