import io

import numpy as np
import pytest
import soundfile

from annotate.recording_view.audio import OVERVIEW_BIN_COUNT, compute_overview_levels, read_mixed_flac
from earmark.audio.samples import Span
from earmark.errors import EarmarkError


def read_mix(workspace, recording_id, start, end):
    return soundfile.read(io.BytesIO(read_mixed_flac(workspace, recording_id, Span(start, end))))[0]


def test_chunks_of_call_join_exactly_and_hold_both_speakers(workspace, call_segments):
    recording = call_segments[0].recording
    mix = read_mix(workspace, recording.id, 0, recording.sample_count)
    boundary = call_segments[0].start + 1000
    chunks = [read_mix(workspace, recording.id, *span) for span in ((0, boundary), (boundary, len(mix)))]
    np.testing.assert_array_equal(np.concatenate(chunks), mix)
    assert all(mix[segment.start : segment.end].std() > 0.03 for segment in call_segments)


@pytest.mark.parametrize("span", [(-1, 100), (100, 100), (0, 10**9)])
def test_invalid_span_is_rejected(workspace, segments, span):
    with pytest.raises(EarmarkError, match="must lie within"):
        read_mix(workspace, segments[0].recording_id, *span)


def test_overview_distinguishes_speech_from_silence(workspace, segments):
    levels = compute_overview_levels(workspace, segments[0].recording_id)
    assert len(levels) == OVERVIEW_BIN_COUNT
    assert max(levels[: OVERVIEW_BIN_COUNT // 4]) > 50
    assert levels[-1] == 0  # write_speech appends silence
