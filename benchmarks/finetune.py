"""python -m benchmarks.finetune: the accuracy of `python -m finetune`, on the datasets' own splits."""

import json
import random
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.harness import (
    REPOSITORY_ROOT,
    Results,
    create_temporary_directory,
    download_checkpoint,
    get_dataset_directory,
    read_manifest_records,
    run_benchmarks,
)
from benchmarks.speed.training import write_manifest
from earmark.checkpoints.metadata import REPORT_FILE_NAME
from earmark.evaluation.evaluator import evaluate_model, summarize_evaluation
from earmark.evaluation.report import TrainingReport
from earmark.formats.table_reader import read_reference_manifest
from earmark.inference.model import load_model
from earmark.utils.files import read_json_model, read_lines
from tests.support.models.checkpoints import write_bare_encoder

Manifests = dict[str, list[dict[str, Any]]]  # by file stem


def read_splits(dataset_name: str) -> Manifests:
    """Read the train, dev and test records of `dataset_name`."""
    records = read_manifest_records(dataset_name)
    return {
        split: [record for record in records if record["split"] == split]
        for split in ("train", "dev", "test")
    }


def read_mboshi_with_unlabeled() -> Manifests:
    """Read Mboshi with its 75 minutes of unlabeled audio."""
    directory = get_dataset_directory("mdw-mboshi")
    records = [json.loads(line) for line in read_lines(directory / "unlabeled.jsonl")]
    unlabeled = [record | {"audio_filepath": str(directory / record["audio_filepath"])} for record in records]
    return read_splits("mdw-mboshi") | {"unlabeled": unlabeled}


def read_partly_labeled_speechocean() -> Manifests:
    """Read speechocean with the text of only every fifth train clip."""
    splits = read_splits("en-speechocean")
    unlabeled = [
        {key: value for key, value in record.items() if key != "text"}
        for index, record in enumerate(splits["train"])
        if index % 5
    ]
    return splits | {"train": splits["train"][::5], "unlabeled": unlabeled}


def read_shuffled_speechocean() -> Manifests:
    """Read speechocean with each train clip's text taken from another clip."""
    splits = read_splits("en-speechocean")
    texts = random.Random(0).sample([record["text"] for record in splits["train"]], len(splits["train"]))
    return splits | {
        "train": [record | {"text": text} for record, text in zip(splits["train"], texts, strict=True)]
    }


def measure_finetuning(
    read_manifests: Callable[[], Manifests],
    base_model: str | Callable[[Path], Path],
    flags: Sequence[str] = (),
) -> Results:
    """Fine-tune `base_model`, or the checkpoint that it writes, and return the results on dev and test."""
    with create_temporary_directory() as directory:
        for stem, records in read_manifests().items():
            write_manifest(directory / f"{stem}.jsonl", records)
        model = base_model if isinstance(base_model, str) else str(base_model(directory / "base"))
        output_directory = directory / "out"
        command = [
            sys.executable,
            "-m",
            "finetune",
            str(directory),
            f"--model={model}",
            f"--out={output_directory}",
        ]
        start_time = time.monotonic()
        subprocess.run([*command, *flags], cwd=REPOSITORY_ROOT, stdout=sys.stderr, check=True)
        minutes = (time.monotonic() - start_time) / 60
        report = read_json_model(output_directory / REPORT_FILE_NAME, TrainingReport)
        # The report has one metric, and the targets are in both.
        test_entries = read_reference_manifest(directory / "test.jsonl")
        summary = summarize_evaluation(evaluate_model(test_entries, load_model(str(output_directory))), model)
    return {
        "minutes": round(minutes, 1),
        "steps": len(report.loss_curve),
        "test_wer": round(100 * summary.wer, 1),
        "test_cer": round(100 * summary.cer, 1),
        "comparison": report.summary,
        "dev_wer_and_cer": [
            f"{result.stage}: {100 * result.dev_wer:.1f} / {100 * result.dev_cer:.1f}"
            for result in report.stages
        ],
    }


def _write_wav2vec2_encoder(directory: Path) -> Path:
    return write_bare_encoder(download_checkpoint("wav2vec2-english"), directory)


if __name__ == "__main__":
    read_mboshi, read_speechocean = (partial(read_splits, name) for name in ("mdw-mboshi", "en-speechocean"))
    run_benchmarks(
        {
            "mboshi": partial(measure_finetuning, read_mboshi, "wav2vec2-english", ["--epochs=15"]),
            "mboshi_unlabeled": partial(measure_finetuning, read_mboshi_with_unlabeled, "wav2vec2-english"),
            "speechocean": partial(measure_finetuning, read_speechocean, "wav2vec2-english"),
            "speechocean_unlabeled": partial(
                measure_finetuning, read_partly_labeled_speechocean, "wav2vec2-english"
            ),
            "whisper": partial(measure_finetuning, read_mboshi, "whisper-tiny"),
            "bare_encoder": partial(measure_finetuning, read_mboshi, _write_wav2vec2_encoder),
            "shuffled": partial(measure_finetuning, read_shuffled_speechocean, "wav2vec2-english"),
        }
    )
