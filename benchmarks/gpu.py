"""python -m benchmarks.gpu: inference and training speed on CUDA, on random weights of real size."""

import random
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import batched
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from unittest.mock import patch

import jiwer
import torch

import earmark
from benchmarks import reference_inference, reference_training
from benchmarks.harness import Results, list_references, load_waveforms, read_utterances, run_benchmarks
from benchmarks.speed.training import prepare_training, time_training, write_manifest
from benchmarks.timing import (
    Engine,
    create_earmark_engine,
    get_fastest_config,
    summarize_timings,
    time_engines,
)
from earmark.audio.flac import encode_flac
from earmark.audio.samples import to_samples, to_seconds
from earmark.formats.table_reader import read_reference_manifest
from earmark.models.base import InferenceConfig
from earmark.models.whisper.generation import EXTRA_TOKEN_BUDGET
from finetune.config import TrainingOptions
from finetune.training.batching import group_by_length
from tests.support.models import random_checkpoints

WARMUP_CLIP_COUNT = 8
CORPUS_COPY_COUNT = 12  # of each clip, which makes 2.3 hours
SMALL_GPU_BYTES = 15 * 2**30  # what a 16 GB card leaves beside the CUDA context
BATCH_SECONDS = {"khmer": 240, "gigaam": 240, "whisper": 400}  # the defaults for 100 hours of audio
MAX_REFERENCE_CLIPS = {"whisper": 64}  # per forward pass: more 30 s windows do not fit in 80 GB
REFERENCE_LOADERS = {
    "khmer": reference_training.load_ctc,
    "gigaam": reference_training.load_gigaam,
    "whisper": reference_training.load_whisper,
}

_temporary_directory = tempfile.TemporaryDirectory()


@cache
def _get_checkpoint(family: str) -> Path:
    write_checkpoint = getattr(random_checkpoints, f"write_{family}_checkpoint")
    return Path(write_checkpoint(Path(_temporary_directory.name, family)))


# An untrained Whisper never emits the end token, so each clip gets as many tokens as an English one would.
@patch("earmark.models.whisper.generation.MAX_TOKENS_PER_SECOND", 0)
def measure_inference(
    family: str, create_reference: Callable[[Path, str], Engine], clip_count: int
) -> Results:
    """Compare with the model card's code. fp16 is forced, because untrained weights cannot be calibrated."""
    clips = load_waveforms(read_utterances("en-librispeech-other")[:clip_count])
    fast_model, float32_model = (earmark.load_model(str(_get_checkpoint(family))) for _ in range(2))
    engines = {
        "model_card": create_reference(_get_checkpoint(family), "cuda"),
        "earmark": create_earmark_engine(fast_model, get_fastest_config(fast_model)),
        "float32": create_earmark_engine(float32_model, InferenceConfig()),
    }
    # The warm-up has other lengths, because cuDNN caches a plan per shape, and users' clips never recur.
    time_engines(engines, [clip[: len(clip) * 9 // 10] for clip in clips[:WARMUP_CLIP_COUNT]])
    timings = time_engines(engines, clips)
    mismatch_rate = jiwer.cer(timings["float32"].hypotheses, timings["earmark"].hypotheses)
    return summarize_timings(timings, ["model_card"]) | {"character_mismatch_rate": round(mismatch_rate, 4)}


@cache
def _get_corpus() -> Path:
    """Trim copies of each clip to random lengths, because the lengths of a real corpus rarely recur."""
    directory = Path(_temporary_directory.name, "corpus")
    directory.mkdir()
    entries, generator = read_utterances("en-librispeech-other"), random.Random(0)
    records: list[dict[str, str]] = []
    for clip, text in (
        list(zip(load_waveforms(entries), list_references(entries), strict=True)) * CORPUS_COPY_COUNT
    ):
        name = f"{len(records)}.flac"
        (directory / name).write_bytes(encode_flac(clip[: round(len(clip) * generator.uniform(0.85, 1))]))
        records.append({"audio_filepath": name, "text": text, "language": "en"})
    write_manifest(directory / "train.jsonl", records)
    return directory


def _run_in_subprocess(function: Callable[..., Results], *arguments: Any) -> Results:
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        return executor.submit(function, *arguments).result()


def measure_training(family: str) -> Results:
    """Compare Earmark, reading from disk, with a plain bf16 loop whose batches are in pinned memory."""
    arguments = (family, _get_checkpoint(family), _get_corpus())
    reference = _run_in_subprocess(_time_reference_loop, *arguments)
    result = _run_in_subprocess(_time_earmark, *arguments)
    return {
        "earmark": result,
        "plain_loop": reference,
        "ratio": round(result["speed"] / reference["speed"], 2),
        "ratio_to_recurring_shapes": round(result["speed"] / reference["speed_with_recurring_shapes"], 2),
    }


def measure_small_gpu() -> Results:
    """Train GigaAM 600M in the memory of a 16 GB card, in fp16 as a T4 would."""
    return _run_in_subprocess(_time_earmark, "gigaam", _get_checkpoint("gigaam"), _get_corpus(), True)


def _time_earmark(family: str, checkpoint: Path, corpus: Path, is_small_gpu: bool = False) -> Results:
    # Taking the rest of the card's memory makes it look small to the code that sizes micro-batches.
    ballast_bytes = max(0, torch.cuda.mem_get_info()[0] - SMALL_GPU_BYTES) if is_small_gpu else 0
    ballast = torch.empty(ballast_bytes, dtype=torch.uint8, device="cuda")
    options = TrainingOptions(
        batch_seconds=BATCH_SECONDS[family], precision="fp16" if is_small_gpu else "bf16"
    )
    with prepare_training(corpus, checkpoint, options) as run:
        result = time_training(
            run, warmup_epochs=0 if is_small_gpu else 4, timed_epochs=1 if is_small_gpu else 2
        )
    return result | {"peak_gb": round((torch.cuda.max_memory_reserved() - ballast.nbytes) / 1e9, 1)}


def _time_reference_loop(family: str, checkpoint: Path, corpus: Path) -> Results:
    model = REFERENCE_LOADERS[family](checkpoint, "cuda")
    entries = read_reference_manifest(corpus / "train.jsonl")
    clips, texts = load_waveforms(entries), list_references(entries)
    batches = group_by_length([len(clip) for clip in clips], to_samples(BATCH_SECONDS[family]))
    batches = [batch for batch in batches if len(clips[batch[0]]) <= to_samples(25)]
    random.Random(0).shuffle(batches)

    def collate_pinned(indices: tuple[int, ...]) -> reference_training.Inputs:
        inputs = model.collate_inputs(
            [clips[index] for index in indices], [texts[index] for index in indices]
        )
        return {name: tensor.pin_memory() for name, tensor in inputs.items()}

    max_clips = MAX_REFERENCE_CLIPS.get(family, len(clips))
    steps = [[collate_pinned(indices) for indices in batched(batch, max_clips)] for batch in batches]
    loop = reference_training.ReferenceLoop(model, "cuda")
    warmup_count = 4
    loop.time_steps(steps[:warmup_count])
    audio_seconds = to_seconds(sum(len(clips[index]) for batch in batches[warmup_count:] for index in batch))
    first_seconds, repeated_seconds = (loop.time_steps(steps[warmup_count:]) for _ in range(2))
    return {
        "speed": round(audio_seconds / first_seconds, 1),
        "speed_with_recurring_shapes": round(audio_seconds / repeated_seconds, 1),
        "peak_gb": round(torch.cuda.max_memory_reserved() / 1e9, 1),
    }


if __name__ == "__main__":
    # One call, because a stray timestamp token would make `generate` decode the clip again.
    create_whisper_engine = partial(
        reference_inference.create_whisper_engine,
        max_new_tokens=EXTRA_TOKEN_BUDGET,
        force_unique_generate_call=True,
    )
    run_benchmarks(
        {
            "gigaam": partial(measure_inference, "gigaam", reference_inference.create_gigaam_engine, 100),
            "khmer": partial(measure_inference, "khmer", reference_inference.create_ctc_engine, 100),
            "whisper": partial(measure_inference, "whisper", create_whisper_engine, 32),
            **{f"train_{family}": partial(measure_training, family) for family in REFERENCE_LOADERS},
            "train_in_16_gb": measure_small_gpu,
        }
    )
