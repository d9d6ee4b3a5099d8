"""Padding of GPU batches to a few shapes, because cuDNN and cuFFT plan again for each new one."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from earmark.audio.samples import SAMPLE_RATE, Waveform

BUCKET_RATIO = 1.08  # between adjacent padded lengths, so that about 4% of a batch is padding
BUCKET_ALIGNMENT_SAMPLES = 1280  # a whole number of frames in every model family
MAX_FORWARD_SAMPLES = 512 * SAMPLE_RATE  # with padding
# The fixed cost of launching a forward pass's kernels, as the audio that a fast GPU processes in that time.
FORWARD_OVERHEAD_SAMPLES = 60 * SAMPLE_RATE


def round_up_to_bucket(sample_count: int) -> int:
    """Round a length in samples up to one of a few. cuDNN plans, and a CUDA graph is captured, per shape."""
    index = math.ceil(math.log(max(1, sample_count / SAMPLE_RATE), BUCKET_RATIO))
    return BUCKET_ALIGNMENT_SAMPLES * math.ceil(SAMPLE_RATE * BUCKET_RATIO**index / BUCKET_ALIGNMENT_SAMPLES)


def upload_clips(clips: Sequence[Waveform], device: torch.device) -> tuple[Tensor, Tensor]:
    """Return `clips` as one zero-padded tensor on `device`, and the sample count of each."""
    sample_counts = [len(clip) for clip in clips]
    is_cuda = device.type == "cuda"
    length = _get_padded_length(max(sample_counts), device)
    waveforms = torch.empty((len(clips), length), dtype=torch.float32, pin_memory=is_cuda)
    for row, clip in zip(waveforms.numpy(), clips, strict=True):
        row[: len(clip)] = clip
        row[len(clip) :] = 0
    device_counts = torch.tensor(sample_counts, device=device)  # first, because this copy blocks
    return waveforms.to(device, non_blocking=is_cuda), device_counts


def _get_padded_length(sample_count: int, device: torch.device) -> int:
    return round_up_to_bucket(sample_count) if device.type == "cuda" else sample_count


def map_over_buckets[Result](
    function: Callable[[Sequence[Waveform]], Sequence[Result]], clips: Sequence[Waveform]
) -> list[Result]:
    """Apply the batch `function` to `clips` of similar length at a time, and return one result per clip."""
    indices = sorted(range(len(clips)), key=lambda index: -len(clips[index]))
    results: dict[int, Result] = {}
    for row_count in plan_row_counts([len(clips[index]) for index in indices]):
        batch_indices = indices[len(results) : len(results) + row_count]
        batch = [clips[index] for index in batch_indices]
        outputs = function(batch + batch[-1:] * (row_count - len(batch)))
        results.update(zip(batch_indices, outputs, strict=False))
    return [results[index] for index in range(len(clips))]


def plan_row_counts(sample_counts: Sequence[int]) -> list[int]:
    """Divide the descending `sample_counts` into batches at the lowest cost, and return the size of each.

    Every size is a power of two, so the last batch can have more rows than clips.
    """
    clip_count = len(sample_counts)
    # The cost in samples and the sizes of the best plan, by the index of its first clip.
    plans: dict[int, tuple[int, list[int]]] = {clip_count: (0, [])}
    for start in reversed(range(clip_count)):
        length = round_up_to_bucket(sample_counts[start])
        candidates = []
        for exponent in range(max(1, MAX_FORWARD_SAMPLES // length).bit_length()):
            row_count = 2**exponent
            cost, row_counts = plans[min(start + row_count, clip_count)]
            candidates.append(
                (cost + FORWARD_OVERHEAD_SAMPLES + row_count * length, [row_count, *row_counts])
            )
        plans[start] = min(candidates)
    return plans[0][1]
