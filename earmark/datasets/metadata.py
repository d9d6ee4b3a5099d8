"""The summary file of an exported dataset."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from earmark.formats.manifest import Split
from earmark.utils.files import read_json_model, write_json_model

SUMMARY_FILE_NAME = "export.json"
SUMMARY_FORMAT_VERSION = 1


class DatasetSummary(BaseModel):
    """The content of export.json. The aliases are the stored keys, which must not change."""

    model_config = ConfigDict(frozen=True, validate_by_name=True)

    # SHA-256 of each manifest line followed by the 16-bit samples of its clip.
    content_hash: str = Field(validation_alias="hash", serialization_alias="hash")
    languages: list[str]
    clip_counts: dict[Split, int] = Field(validation_alias="clips", serialization_alias="clips")
    duration_seconds: dict[Split, float] = Field(validation_alias="seconds", serialization_alias="seconds")
    test_seconds_from_train_speakers: float
    test_seconds_from_unknown_speakers: float
    # The number of test clips that were corrected from each model's drafts, by checkpoint ID.
    test_draft_counts: dict[str, int] = Field(
        validation_alias="test_drafted_by", serialization_alias="test_drafted_by"
    )
    format_version: int = Field(
        default=SUMMARY_FORMAT_VERSION, validation_alias="format", serialization_alias="format"
    )


def read_dataset_summary(directory: Path) -> DatasetSummary | None:
    """Read the summary of the dataset in `directory`, or return None if it has none."""
    path = directory / SUMMARY_FILE_NAME
    return read_json_model(path, DatasetSummary) if path.exists() else None


def write_dataset_summary(directory: Path, summary: DatasetSummary) -> None:
    """Write `summary` to the dataset in `directory`."""
    write_json_model(directory / SUMMARY_FILE_NAME, summary)


def format_summary(summary: DatasetSummary) -> str:
    """Describe the size of each split in `summary`, and the speaker overlap."""
    split_sizes = ", ".join(
        f"{summary.clip_counts[split]} {split} ({summary.duration_seconds[split] / 60:.1f} min)"
        for split in Split
    )
    return f"{sum(summary.clip_counts.values())} clips: {split_sizes}. {format_speaker_overlap(summary)}"


def format_speaker_overlap(summary: DatasetSummary) -> str:
    """Describe the fraction of the test audio in `summary` whose speakers are, or may be, in train."""
    test_seconds = summary.duration_seconds[Split.TEST]
    if not test_seconds:
        return "There are no test clips yet, so a fine-tuned model cannot be evaluated."
    shared_fraction = summary.test_seconds_from_train_speakers / test_seconds
    unknown_fraction = summary.test_seconds_from_unknown_speakers / test_seconds
    description = f"{shared_fraction:.0%} of test is from speakers who are also in train"
    if unknown_fraction:
        description += f", and {unknown_fraction:.0%} from unnamed speakers who may be"
    return f"{description}."
