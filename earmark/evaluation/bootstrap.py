"""Cluster bootstrap confidence intervals for error rates."""

import math
from collections.abc import Hashable, Sequence
from enum import StrEnum
from itertools import accumulate
from statistics import NormalDist

import numpy as np

from earmark.evaluation.metrics import ErrorCounts
from earmark.speakers import get_speaker_identity

RESAMPLE_COUNT = 2000
RESAMPLE_BATCH_SIZE = 200  # bounds the memory of the index matrix
NORMAL_QUANTILE = 1.96  # two-sided 95%
MIN_RESAMPLING_GROUPS = 10  # with fewer groups, the interval is too narrow
# Adjacent clips have correlated errors, so they are resampled in blocks.
MIN_BLOCK_SECONDS = 12
MAX_BLOCK_COUNT = 20


class ResamplingUnit(StrEnum):
    """The groups that the bootstrap treats as independent."""

    SPEAKERS = "speakers"
    BLOCKS = "blocks"
    CLIPS = "clips"


def assign_resampling_groups(
    speakers: Sequence[str | None], durations_seconds: Sequence[float]
) -> tuple[ResamplingUnit, Sequence[Hashable]]:
    """Return a group label per clip: its speaker if there are enough, or else a block of adjacent clips."""
    identities = [get_speaker_identity(speaker) for speaker in speakers]
    if len(set(identities) - {None}) >= MIN_RESAMPLING_GROUPS:
        return ResamplingUnit.SPEAKERS, identities  # the unnamed form one group: they may be one person
    block_seconds = max(MIN_BLOCK_SECONDS, sum(durations_seconds) / MAX_BLOCK_COUNT)
    start_times = accumulate(durations_seconds[:-1], initial=0.0)
    return ResamplingUnit.BLOCKS, [int(start_time // block_seconds) for start_time in start_times]


def compute_confidence_interval(error_counts: ErrorCounts, groups: Sequence[Hashable]) -> tuple[float, float]:
    """Return the 95% interval of the error rate, by resampling whole `groups` (one label per utterance)."""
    index_by_group = {group: index for index, group in enumerate(dict.fromkeys(groups))}
    group_indices = [index_by_group[group] for group in groups]
    group_count = len(index_by_group)
    edit_counts = np.bincount(group_indices, weights=error_counts.edit_counts)
    reference_lengths = np.bincount(group_indices, weights=error_counts.reference_lengths)

    generator = np.random.default_rng(0)
    rate_batches = []
    for _ in range(RESAMPLE_COUNT // RESAMPLE_BATCH_SIZE):
        resamples = generator.integers(group_count, size=(RESAMPLE_BATCH_SIZE, group_count), dtype=np.int32)
        total_lengths = np.maximum(1, reference_lengths[resamples].sum(axis=1))
        rate_batches.append(edit_counts[resamples].sum(axis=1) / total_lengths)
    tail_probability = _compute_tail_probability(group_count)
    lower_bound, upper_bound = np.quantile(rate_batches, [tail_probability, 1 - tail_probability])
    return float(lower_bound), float(upper_bound)


def _compute_tail_probability(group_count: int) -> float:
    """Return the tail probability of the expanded percentile interval.

    It approaches 2.5% for many groups. For few groups it is smaller, to correct the bootstrap's narrow bias.
    """
    degrees_of_freedom = max(1, group_count - 1)
    z = NORMAL_QUANTILE
    # The Cornish-Fisher expansion of Student's t quantile.
    t_quantile = (
        z
        + (z**3 + z) / (4 * degrees_of_freedom)
        + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * degrees_of_freedom**2)
    )
    return NormalDist().cdf(-t_quantile * math.sqrt(group_count / degrees_of_freedom))
