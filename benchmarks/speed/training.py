"""Training speed, in seconds of audio per second: Earmark's loop, and on a CPU each model card's recipe."""

import json
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import batched, islice
from pathlib import Path

import torch

from benchmarks import reference_training
from benchmarks.harness import (
    Results,
    create_temporary_directory,
    download_checkpoint,
    list_references,
    load_waveforms,
    read_utterances,
)
from benchmarks.reference_training import ReferenceLoop, ReferenceModel
from earmark.audio.samples import to_seconds
from earmark.checkpoints.catalog import Catalog
from earmark.formats.manifest import ManifestEntry
from finetune.config import TrainingOptions
from finetune.dataset import sum_seconds
from finetune.preparation import PreparedRun, RunContext, prepare_run
from finetune.training.averaging import WeightAverage
from finetune.training.batching import Batch, StepPlanner
from finetune.training.optimization import create_accelerator
from finetune.training.progress import ProgressReporter
from finetune.training.schedule import MAX_VALIDATION_INTERVAL_STEPS, Schedule
from finetune.training.state import TrainerState
from finetune.training.trainer import Trainer
from finetune.workers import WorkerPool
from tests.support.models.random_checkpoints import write_gigaam_checkpoint

CLIP_COUNT = 8
MODEL_CARD_BATCH_SIZE = 4


def write_manifest(path: Path, records: Iterable[Mapping[str, object]]) -> None:
    """Write `records` to `path` as JSON lines."""
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")


@contextmanager
def prepare_training(dataset_directory: Path, model: Path, options: TrainingOptions) -> Iterator[PreparedRun]:
    """Prepare a run as `earmark finetune` does, with the validation interval of a large dataset."""
    with create_temporary_directory() as directory, WorkerPool() as pool:
        context = RunContext(
            directory, Catalog(), create_accelerator(options), pool, ProgressReporter(directory)
        )
        options = options.model_copy(update={"validation_steps": MAX_VALIDATION_INTERVAL_STEPS})
        yield prepare_run(context, [dataset_directory], str(model), options)


def time_training(run: PreparedRun, warmup_epochs: int, timed_epochs: int) -> Results:
    """Train with audio read from disk. Return the speed after the warm-up, and overall."""
    planner = StepPlanner(run.examples, run.options, run.recipe.recognizer.max_input_samples)
    step_counts = [len(planner.plan_epoch(epoch)) for epoch in range(warmup_epochs + timed_epochs)]
    timestamps = []

    def record_time() -> None:
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        timestamps.append(time.perf_counter())

    def iter_timed_batches() -> Iterator[Batch]:
        record_time()
        batches = run.reader.iter_batches(planner.iter_steps())
        yield from islice(batches, sum(step_counts[:warmup_epochs]))
        record_time()
        yield from islice(batches, sum(step_counts[warmup_epochs:]))
        record_time()
        yield next(batches)  # the last step ends with a validation, which is not timed

    schedule = Schedule(run.options, sum(step_counts) + 1, step_counts[0], dev_steps=0, has_new_head=False)
    state = TrainerState()
    average = WeightAverage(run.step.parameters, run.estimate.average_device)
    trainer = Trainer(run.step, schedule, state, average, None, time.monotonic, lambda _: None, print)
    trainer.train(iter_timed_batches())
    start_time, warm_time, end_time = timestamps
    epoch_seconds = sum_seconds(run.corpus.train)
    return {
        "speed": round(timed_epochs * epoch_seconds / (end_time - warm_time), 1),
        "speed_with_warmup": round(len(step_counts) * epoch_seconds / (end_time - start_time), 1),
        "first_and_last_loss": [round(state.losses[0], 2), round(state.losses[-1], 2)],
    }


def measure_ctc_training() -> Results:
    """Compare the training speed for wav2vec2-english."""
    return _compare_with_model_card(download_checkpoint("wav2vec2-english"), reference_training.load_ctc)


def measure_whisper_training() -> Results:
    """Compare the training speed for whisper-small."""
    return _compare_with_model_card(download_checkpoint("whisper-small"), reference_training.load_whisper)


def measure_gigaam_training() -> Results:
    """Compare the training speed for a randomly initialized GigaAM 220M."""
    with create_temporary_directory() as directory:
        return _compare_with_model_card(
            write_gigaam_checkpoint(directory, "220m"), reference_training.load_gigaam
        )


def _compare_with_model_card(model: Path, load_reference: Callable[[Path, str], ReferenceModel]) -> Results:
    entries = read_utterances("en-librispeech-other")[::12][:CLIP_COUNT]
    card_speed = _time_model_card(load_reference(model, "cpu"), entries)
    with create_temporary_directory() as directory:
        records = (
            {"audio_filepath": str(entry.audio_path), "text": entry.text, "language": "en"}
            for entry in entries
        )
        write_manifest(directory / "train.jsonl", records)
        with prepare_training(directory, model, TrainingOptions()) as run:
            speed = time_training(run, warmup_epochs=0, timed_epochs=2)["speed"]
    return {"earmark": speed, "model_card": round(card_speed, 1), "ratio": round(speed / card_speed, 2)}


def _time_model_card(model: ReferenceModel, entries: Sequence[ManifestEntry]) -> float:
    """The cards' batches are in the manifest's order."""
    steps = (
        [model.collate_inputs(load_waveforms(batch), list_references(batch))]
        for batch in batched(entries, MODEL_CARD_BATCH_SIZE)
    )
    return to_seconds(sum(map(len, load_waveforms(entries)))) / ReferenceLoop(model, "cpu").time_steps(steps)
