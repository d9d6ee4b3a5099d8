"""The README.md of an exported dataset, in the Hugging Face dataset card format."""

from huggingface_hub import DatasetCard, DatasetCardData
from tabulate import tabulate

from earmark.datasets.metadata import DatasetSummary, format_speaker_overlap
from earmark.formats.manifest import Split

HUGGING_FACE_SPLIT_NAMES = {Split.TRAIN: "train", Split.DEV: "validation", Split.TEST: "test"}

_CARD_TEMPLATE = """\
---
{metadata}
---

# Corrected speech, exported from Earmark

{size_table}

{speaker_overlap}

Clips are 16 kHz mono FLAC. `train.jsonl`, `dev.jsonl` and `test.jsonl` are NeMo manifests with paths relative
to this directory, and their text is as typed. The rights in the recordings stay with their owners.

Content hash (SHA-256 of each manifest line without its `recording*` keys, followed by its clip's 16-bit
samples): `{content_hash}`
"""

_UNLABELED_TEMPLATE = """
`unlabeled.jsonl` lists unreviewed `train` clips ({clip_count}) for self-training. They have no text, and
are part of neither the splits above nor the content hash.
"""


def build_dataset_card(summary: DatasetSummary, unlabeled_clip_count: int = 0) -> DatasetCard:
    """Build the card for `summary`. Its metadata tells `datasets.load_dataset` where each split is."""
    data_files = [
        {"split": split_name, "path": f"audio/{split}/*"}
        for split, split_name in HUGGING_FACE_SPLIT_NAMES.items()
        if summary.clip_counts[split]
    ]
    metadata = DatasetCardData(
        language=list(summary.languages),
        task_categories=["automatic-speech-recognition"],
        configs=[{"config_name": "default", "data_files": data_files}],
    )
    size_rows = [(split, summary.clip_counts[split], summary.duration_seconds[split] / 60) for split in Split]
    size_table = tabulate(size_rows, headers=["split", "clips", "minutes"], tablefmt="github", floatfmt=".1f")
    content = _CARD_TEMPLATE.format(
        metadata=metadata.to_yaml(),
        size_table=size_table,
        speaker_overlap=format_speaker_overlap(summary),
        content_hash=summary.content_hash,
    )
    if unlabeled_clip_count:
        content += _UNLABELED_TEMPLATE.format(clip_count=unlabeled_clip_count)
    return DatasetCard(content)
