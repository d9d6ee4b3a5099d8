"""Measuring the time and memory of a step, and fitting the micro-batch size to the free GPU memory."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import psutil
import torch

from earmark.audio.samples import to_samples
from finetune.training.batching import Batch, BatchReader, StepPlan
from finetune.training.cuda_graphs import CudaGraphCache
from finetune.training.optimization import TrainingStep

USABLE_MEMORY_FRACTION = 0.8  # of the free GPU memory; the rest is for fragmentation and validation
CUDA_GRAPH_MEMORY_FACTOR = 2  # graphs have a pool of their own, beside that of eager passes
AVERAGE_MEMORY_FACTOR = 4  # the weight average stays on the GPU if it fits this many times


@dataclass(frozen=True)
class ResourceEstimate:
    """The cost of training, measured without changing the weights."""

    epoch_seconds: float
    peak_bytes: float
    average_device: torch.device


def fit_step_to_device(
    step: TrainingStep, reader: BatchReader, epoch: Sequence[StepPlan]
) -> ResourceEstimate:
    """Backpropagate the longest and the shortest clips of `epoch`, and configure `step` for the device."""
    by_length = sorted(epoch, key=lambda plan: plan.examples[0].utterance.sample_count)
    probes = [_read_micro_batch(reader, plan, step) for plan in (by_length[-1], by_length[0])]
    weight_bytes = step.gradients.nbytes
    average_device = device = step.accelerator.device
    if device.type == "cuda":
        bytes_per_sample = max(
            _measure_activation_bytes(step, batch) / batch.waveforms.numel() for batch in probes
        )
        torch.cuda.empty_cache()
        # AdamW's two moments are not yet allocated.
        free_bytes = USABLE_MEMORY_FRACTION * torch.cuda.mem_get_info()[0] - 2 * weight_bytes
        if free_bytes > AVERAGE_MEMORY_FACTOR * weight_bytes:
            free_bytes -= weight_bytes
        else:
            average_device = torch.device("cpu")
        step.max_micro_batch_samples = max(1, int(free_bytes / bytes_per_sample))
        step_samples = min(max(map(_count_samples, epoch)), step.max_micro_batch_samples)
        peak_bytes = torch.cuda.memory_allocated() + 3 * weight_bytes + step_samples * bytes_per_sample
    else:
        resident_bytes: list[int] = []
        with step.recipe.register_forward_hook(
            lambda *_: resident_bytes.append(psutil.Process().memory_info().rss)
        ):
            step.accumulate_gradients(probes[0])
        # Not yet allocated: AdamW's two moments, the weight average and the best weights.
        peak_bytes = max(resident_bytes) + 4 * weight_bytes

    batch = _read_micro_batch(reader, by_length[len(by_length) // 2], step)
    step.accumulate_gradients(batch.select_rows(0, 1)).item()
    start_time = time.perf_counter()
    step.accumulate_gradients(batch).item()
    seconds_per_sample = (time.perf_counter() - start_time) / sum(batch.sample_counts)
    step.gradients.zero_()
    step.recipe.reset_statistics()

    step_samples = to_samples(step.options.batch_seconds) // reader.rank_count
    has_memory_for_graphs = step.max_micro_batch_samples >= CUDA_GRAPH_MEMORY_FACTOR * step_samples
    if device.type == "cuda" and step.options.cuda_graphs and has_memory_for_graphs:
        step.recipe.cuda_graphs = CudaGraphCache()
    epoch_seconds = seconds_per_sample * sum(map(_count_samples, epoch)) / reader.rank_count
    return ResourceEstimate(epoch_seconds, peak_bytes, average_device)


def _count_samples(plan: StepPlan) -> int:
    return sum(example.utterance.sample_count for example in plan.examples)


def _read_micro_batch(reader: BatchReader, plan: StepPlan, step: TrainingStep) -> Batch:
    """Every rank reads the same rows, because its own share of `plan` may be empty."""
    batch = BatchReader(reader.options, reader.is_gpu)[plan]
    return batch.select_rows(0, max(1, step.max_micro_batch_samples // batch.waveforms.shape[1]))


def _measure_activation_bytes(step: TrainingStep, batch: Batch) -> int:
    torch.cuda.reset_peak_memory_stats()
    allocated_bytes = torch.cuda.memory_allocated()
    step.accumulate_gradients(batch)
    return torch.cuda.max_memory_allocated() - allocated_bytes
