"""Length-bucketed batches, decoded and augmented in data loader workers."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, islice
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from earmark.audio.loudness import normalize_loudness
from earmark.audio.samples import Waveform, to_samples
from earmark.datasets.loading import iter_utterance_audio
from earmark.kernels.buckets import round_up_to_bucket
from earmark.utils.resources import count_available_cores
from finetune.augmentation import augment_waveform, change_speed, draw_speeds
from finetune.config import TrainingOptions
from finetune.dataset import Example

MAX_DEFAULT_WORKERS = 8


class StepPlan(NamedTuple):
    """The examples of one optimizer step."""

    examples: list[Example]
    speeds: list[float]
    seed: int


@dataclass(frozen=True)
class Batch:
    """Loudness-normalized audio with its labels, on the CPU."""

    waveforms: Tensor  # (batch, samples), padded with zeros
    sample_counts: list[int]
    labels: list[list[int]]
    step_token_count: int = 0  # in the whole step, over all ranks; it normalizes the loss

    def __len__(self) -> int:
        return len(self.sample_counts)

    def select_rows(self, start: int, end: int) -> Self:
        """Return the rows from `start` to `end` as a micro-batch."""
        rows = slice(start, end)
        return replace(
            self,
            waveforms=self.waveforms[rows],
            sample_counts=self.sample_counts[rows],
            labels=self.labels[rows],
        )

    def get_clips(self) -> list[Waveform]:
        """Return each row's audio without its padding."""
        return [row[:length].numpy() for row, length in zip(self.waveforms, self.sample_counts, strict=True)]

    def pin_memory(self) -> Self:
        """Pin the audio, so that the copy to the GPU is asynchronous. The data loader calls this."""
        return replace(self, waveforms=self.waveforms.pin_memory())


def pad_clips(clips: Sequence[Waveform], *, use_buckets: bool) -> Tensor:
    """Stack `clips` into one (batch, samples) tensor."""
    length = max(map(len, clips), default=0)
    waveforms = np.zeros((len(clips), round_up_to_bucket(length) if use_buckets else length), np.float32)
    for row, clip in zip(waveforms, clips, strict=True):
        row[: len(clip)] = clip
    return torch.from_numpy(waveforms)


def group_by_length(
    sample_counts: Sequence[int], batch_samples: int, batch_size: int | None = None
) -> list[list[int]]:
    """Group indices into batches of `batch_size` clips, or else of `batch_samples` padded samples."""
    buckets = [round_up_to_bucket(sample_count) for sample_count in sample_counts]
    order = sorted(range(len(buckets)), key=buckets.__getitem__, reverse=True)
    batches, start = [], 0
    while start < len(order):
        size = batch_size or max(1, round(batch_samples / buckets[order[start]]))
        batches.append(order[start : start + size])
        start += size
    return batches


@dataclass(frozen=True)
class StepPlanner:
    """Plans every step from the seed alone, so that a resumed run and each rank see the same batches."""

    examples: Sequence[Example]
    options: TrainingOptions
    max_input_samples: int

    def plan_epoch(self, epoch: int) -> list[StepPlan]:
        """Plan the steps of one epoch, in random order."""
        generator = np.random.default_rng([self.options.seed, epoch])
        repeated = [example for example in self.examples for _ in range(example.utterance.repeat_count)]
        shuffled = [repeated[index] for index in generator.permutation(len(repeated))]
        lengths = [example.utterance.sample_count for example in shuffled]
        speeds = [
            speed if length / speed < self.max_input_samples - 1 else 1.0
            for length, speed in zip(lengths, draw_speeds(len(lengths), self.options, generator), strict=True)
        ]
        batches = group_by_length(
            [math.ceil(length / speed) for length, speed in zip(lengths, speeds, strict=True)],
            to_samples(self.options.batch_seconds),
            self.options.batch_size,
        )
        return [
            StepPlan(
                [shuffled[index] for index in batches[batch_index]],
                [speeds[index] for index in batches[batch_index]],
                int(generator.integers(2**32)),
            )
            for batch_index in generator.permutation(len(batches))
        ]

    def iter_steps(self, start_step: int = 0) -> Iterator[StepPlan]:
        """Yield steps without end, from `start_step` on."""
        return islice((step for epoch in count() for step in self.plan_epoch(epoch)), start_step, None)

    def count_steps(self) -> int | None:
        """Count the steps of a run of fixed length. Return None for an open-ended one."""
        limits = [self.options.max_steps] if self.options.max_steps else []
        if self.options.epochs:
            limits.append(sum(len(self.plan_epoch(epoch)) for epoch in range(self.options.epochs)))
        return min(limits, default=None)


@dataclass(frozen=True)
class BatchReader(Dataset[Batch]):
    """Reads one rank's share of a step from disk."""

    options: TrainingOptions
    is_gpu: bool
    rank: int = 0
    rank_count: int = 1

    def __getitem__(self, plan: StepPlan) -> Batch:
        generator = np.random.default_rng([plan.seed, self.rank])
        examples = plan.examples[self.rank :: self.rank_count]
        speeds = plan.speeds[self.rank :: self.rank_count]
        waveforms = dict(iter_utterance_audio([example.utterance.entry for example in examples]))
        clips = [
            augment_waveform(
                normalize_loudness(change_speed(waveforms[index], speed)), self.options, generator
            )
            for index, speed in enumerate(speeds)
        ]
        return Batch(
            pad_clips(clips, use_buckets=self.is_gpu),
            [len(clip) for clip in clips],
            [example.label for example in examples],
            sum(len(example.label) + 1 for example in plan.examples),
        )

    def iter_batches(self, plans: Iterable[StepPlan]) -> Iterator[Batch]:
        """Yield the batch of each plan. For a GPU, worker processes read ahead."""
        worker_count = self.options.data_workers
        if worker_count is None:
            # On a CPU, workers would compete with the model for the cores.
            spare_cores = max(1, count_available_cores() // self.rank_count - 1)
            worker_count = min(spare_cores, MAX_DEFAULT_WORKERS) if self.is_gpu else 0
        loader = DataLoader(
            self,
            batch_size=None,
            sampler=plans,
            num_workers=worker_count,
            pin_memory=self.is_gpu,
            generator=torch.Generator(),  # or starting it would advance the global generator
        )
        return iter(loader)
