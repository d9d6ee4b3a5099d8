"""Following a stream's timestamps."""

import av
import numpy as np
import pytest

from earmark.audio.samples import to_seconds
from earmark.audio.segmentation import find_speech_segments
from earmark.audio.source import open_audio
from earmark.errors import AudioError
from earmark.settings import NO_AUDIO_LIMITS, AudioLimits
from tests.support.media import EXAMPLE_WAVEFORM, encode_media

TIMESTAMPED_FORMATS = [
    ("flv", "aac"),
    ("flv", "libmp3lame"),
    ("matroska", "flac"),
    ("webm", "libopus"),
    ("mp4", "aac"),
    ("mpegts", "mp2"),
    ("ogg", "libopus"),
    ("asf", "wmav2"),
]


def write_retimed(path, container_format, codec, get_shift_seconds):
    """Encode the example twice, and shift each packet by `get_shift_seconds(its time in seconds)`."""
    original_path = path.with_name("original")
    waveform = np.tile(EXAMPLE_WAVEFORM, 2)
    encode_media(original_path, waveform, container_format, codec, sample_rate=48000, bit_rate=64000)
    with av.open(original_path) as original, av.open(path, "w", format=container_format) as output:
        stream = output.add_stream_from_template(original.streams.audio[0])
        for packet in original.demux():
            if packet.size:
                shift = round(get_shift_seconds(float(packet.pts * packet.time_base)) / packet.time_base)
                packet.pts += shift
                packet.dts += shift
                packet.stream = stream
                output.mux(packet)
    return open_audio(original_path, NO_AUDIO_LIMITS), open_audio(path, NO_AUDIO_LIMITS)


def list_start_seconds(source):
    return [to_seconds(span.start) for span in find_speech_segments(source.iter_blocks())]


@pytest.mark.parametrize(("container_format", "codec"), TIMESTAMPED_FORMATS)
def test_gap_is_filled_with_silence(tmp_path, container_format, codec):
    gap_start_seconds = to_seconds(len(EXAMPLE_WAVEFORM))
    original, retimed = write_retimed(
        tmp_path / "gap", container_format, codec, lambda seconds: 4 if seconds > gap_start_seconds else 0
    )
    assert retimed.warnings == ()
    assert to_seconds(retimed.sample_count - original.sample_count) == pytest.approx(4, abs=0.05)
    assert list_start_seconds(retimed)[0] == pytest.approx(list_start_seconds(original)[0], abs=0.1)
    assert list_start_seconds(retimed)[-1] == pytest.approx(list_start_seconds(original)[-1] + 4, abs=0.1)


def test_small_gaps_do_not_accumulate(tmp_path):
    original, retimed = write_retimed(
        tmp_path / "gaps", "webm", "libopus", lambda seconds: 0.04 * int(max(seconds, 0))
    )
    expected_seconds = 0.04 * int(to_seconds(original.sample_count))
    assert to_seconds(retimed.sample_count - original.sample_count) == pytest.approx(
        expected_seconds, abs=0.11
    )


@pytest.mark.parametrize(("container_format", "codec"), [("flv", "aac"), ("matroska", "flac")])
def test_jitter_and_late_first_timestamp_change_nothing(tmp_path, container_format, codec):
    generator = np.random.default_rng(0)
    original, retimed = write_retimed(
        tmp_path / "late", container_format, codec, lambda seconds: 100 + generator.uniform(0, 0.015)
    )
    assert (retimed.content_hash, retimed.warnings) == (original.content_hash, ())


def test_jump_above_maximum_is_closed_with_warning(tmp_path):
    original, retimed = write_retimed(
        tmp_path / "jump", "matroska", "flac", lambda seconds: 90_000 if seconds > 5 else 0
    )
    assert retimed.content_hash == original.content_hash
    assert len(retimed.warnings) == 1
    assert "timestamps jump" in retimed.warnings[0]


def test_gap_counts_toward_duration_limit(tmp_path):
    write_retimed(tmp_path / "gap", "matroska", "flac", lambda seconds: 100 if seconds > 5 else 0)
    with pytest.raises(AudioError, match="longer than"):
        open_audio(tmp_path / "gap", AudioLimits(max_hours=0.02))
