"""The file of per-clip predictions that `earmark evaluate` writes."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path

from pydantic import BaseModel, ValidationError

from earmark.errors import EarmarkError
from earmark.evaluation.evaluator import Evaluation
from earmark.evaluation.metrics import Metric
from earmark.evaluation.normalizers import Normalizer
from earmark.utils.files import write_atomically

# JSON allows these characters unescaped, but line-based readers treat them as line breaks.
_LINE_BREAK_ESCAPES = {code_point: f"\\u{code_point:04x}" for code_point in (0x85, 0x2028, 0x2029)}


class Prediction(BaseModel):
    """One line of the file: one model's result on one clip. Times are in seconds."""

    model: str
    id: str | None
    audio_filepath: str
    offset: float | None
    duration: float
    speaker: str | None
    language: str | None
    reference: str
    hypothesis: str
    normalizer: Normalizer
    normalized_reference: str
    normalized_hypothesis: str
    word_errors: int
    words: int
    character_errors: int
    characters: int


def validate_predictions_path(path: Path) -> None:
    """Raise EarmarkError unless `path` is a new file in an existing directory, or earlier predictions."""
    if path.is_dir() or not path.parent.is_dir():
        raise EarmarkError(f"--predictions must name a file in an existing directory, not {path}.")
    if not path.exists():
        return
    with path.open("rb") as file:
        first_line = file.readline()
    try:
        if first_line or not path.is_file():
            Prediction.model_validate_json(first_line)
    except ValidationError:
        raise EarmarkError(f"{path} exists and is not a predictions file. Choose another name.") from None


def write_predictions(path: Path, evaluations: Mapping[str, Evaluation]) -> None:
    """Write `evaluations`, which is keyed by model name, to `path` as JSON Lines in the dataset's order."""
    lines = (
        json.dumps(prediction.model_dump(mode="json"), ensure_ascii=False).translate(_LINE_BREAK_ESCAPES)
        + "\n"
        for model_name, evaluation in evaluations.items()
        for prediction in _iter_predictions(model_name, evaluation)
    )
    write_atomically(path, "".join(lines))


def _iter_predictions(model_name: str, evaluation: Evaluation) -> Iterator[Prediction]:
    word_counts, character_counts = evaluation.error_counts[Metric.WER], evaluation.error_counts[Metric.CER]
    rows = zip(
        evaluation.entries, evaluation.references, evaluation.hypotheses, evaluation.languages, strict=True
    )
    for index, (entry, reference, hypothesis, language) in enumerate(rows):
        yield Prediction(
            model=model_name,
            id=entry.id,
            audio_filepath=str(entry.audio_path),
            offset=entry.offset_seconds,
            duration=evaluation.durations_seconds[index],
            speaker=entry.speaker,
            language=entry.language,
            reference=reference,
            hypothesis=hypothesis,
            normalizer=evaluation.normalizer,
            normalized_reference=language.normalize_for_scoring(reference),
            normalized_hypothesis=language.normalize_for_scoring(hypothesis),
            word_errors=int(word_counts.edit_counts[index]),
            words=int(word_counts.reference_lengths[index]),
            character_errors=int(character_counts.edit_counts[index]),
            characters=int(character_counts.reference_lengths[index]),
        )
