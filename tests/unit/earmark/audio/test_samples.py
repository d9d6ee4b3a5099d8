"""Sample arithmetic and clip extraction."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earmark.audio.samples import Span, format_timestamp, iter_clips, to_samples


@given(st.lists(st.integers(1, 50), min_size=1, max_size=8), st.data())
def test_iter_clips_matches_array_slicing(block_sizes, data):
    waveform = np.arange(sum(block_sizes), dtype=np.float32)
    boundaries = st.lists(st.integers(0, len(waveform)), min_size=2, max_size=2, unique=True).map(sorted)
    spans = sorted(Span(*pair) for pair in data.draw(st.lists(boundaries, max_size=6)))
    clips = iter_clips(np.split(waveform, np.cumsum(block_sizes)[:-1]), spans)
    assert [clip.tolist() for clip in clips] == [waveform[start:end].tolist() for start, end in spans]


@pytest.mark.parametrize(
    ("seconds", "expected"), [(65.2, "1:05.2"), (59.99, "1:00.0"), (7265.2, "2:01:05.2")]
)
def test_format_timestamp_rounds_to_tenths(seconds, expected):
    assert format_timestamp(to_samples(seconds)) == expected
