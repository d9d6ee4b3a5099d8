import numpy as np
import pytest

from earmark.audio.samples import SAMPLE_RATE
from earmark.kernels.buckets import MAX_FORWARD_SAMPLES, map_over_buckets, plan_row_counts, round_up_to_bucket


@pytest.mark.parametrize("clip_count", [1, 3, 13, 100])
def test_batches_have_few_shapes_and_results_keep_order(clip_count):
    lengths = np.random.default_rng(clip_count).integers(1600, 25 * SAMPLE_RATE, clip_count).tolist()

    def measure_clips(batch):
        assert len(batch).bit_count() == 1
        assert len(batch) * round_up_to_bucket(max(map(len, batch))) <= MAX_FORWARD_SAMPLES
        return [len(clip) for clip in batch]

    assert map_over_buckets(measure_clips, [np.empty(length) for length in lengths]) == lengths


def test_short_clips_are_not_padded_to_long_ones():
    assert plan_row_counts([15 * SAMPLE_RATE] * 8 + [SAMPLE_RATE] * 15) == [8, 16]
