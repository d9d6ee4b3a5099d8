"""Opening and decoding media files."""

import socket

import numpy as np
import pytest
import soundfile

from earmark.audio.loudness import normalize_loudness
from earmark.audio.samples import SAMPLE_RATE
from earmark.audio.segmentation import find_speech_segments
from earmark.audio.source import open_audio
from earmark.errors import AudioError
from earmark.settings import NO_AUDIO_LIMITS, AudioLimits, Settings
from tests.support.media import EXAMPLE_WAVEFORM, MEDIA_WRITERS, decode_file, encode_media


def compute_peak_correlation(waveform, reference):
    """Return the normalized cross-correlation at the best lag, because lossy codecs add a delay."""
    fft_size = len(waveform) + len(reference)
    waveform = waveform.astype(float) - waveform.mean()
    reference = reference.astype(float) - reference.mean()
    correlation = np.fft.irfft(np.fft.rfft(waveform, fft_size) * np.fft.rfft(reference, fft_size).conj())
    return np.abs(correlation).max() / np.linalg.norm(waveform) / np.linalg.norm(reference)


@pytest.mark.parametrize("file_name", MEDIA_WRITERS)
def test_open_audio_recovers_original_waveform(tmp_path, file_name):
    path = tmp_path / file_name
    MEDIA_WRITERS[file_name](path, EXAMPLE_WAVEFORM)
    source = open_audio(path, NO_AUDIO_LIMITS)
    waveform = decode_file(path)
    expected_rms = normalize_loudness(EXAMPLE_WAVEFORM).std()
    assert source.warnings == ()
    assert abs(len(waveform) - len(EXAMPLE_WAVEFORM)) < SAMPLE_RATE / 10
    assert compute_peak_correlation(waveform, EXAMPLE_WAVEFORM) > 0.9
    assert normalize_loudness(waveform).std() == pytest.approx(expected_rms, rel=0.15)
    assert len(find_speech_segments(source.iter_blocks())) == 3


def test_m4a_with_trailing_index_opens_unless_truncated(tmp_path):
    path = encode_media(tmp_path / "a.m4a", np.tile(EXAMPLE_WAVEFORM, 6), "ipod", "aac", sample_rate=16000)
    content = path.read_bytes()
    assert content.index(b"moov") > content.index(b"mdat")
    source = open_audio(path, NO_AUDIO_LIMITS)
    assert source.sample_count == pytest.approx(6 * len(EXAMPLE_WAVEFORM), abs=2048)
    path.write_bytes(content[: len(content) // 2])
    with pytest.raises(AudioError, match="truncated"):
        open_audio(path, NO_AUDIO_LIMITS)


@pytest.mark.parametrize(
    ("container_format", "codec"),
    [("wav", "pcm_s16le"), ("flac", "flac"), ("mp3", "libmp3lame"), ("ogg", "libopus"), ("webm", "libopus")],
)
def test_truncated_file_is_decoded_with_warning(tmp_path, container_format, codec):
    path = encode_media(tmp_path / "partial", EXAMPLE_WAVEFORM, container_format, codec, sample_rate=48000)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    source = open_audio(path, NO_AUDIO_LIMITS)
    assert 0.4 < source.sample_count / len(EXAMPLE_WAVEFORM) < 0.8
    assert f"truncated at 0:{source.sample_count / SAMPLE_RATE:04.1f}" in source.warnings[0]


@pytest.mark.parametrize(
    ("write_file", "expected_message"),
    [
        (lambda path: path.touch(), "empty"),
        (lambda path: path.write_text("not audio " * 99), "not an audio or video file"),
        (lambda path: encode_media(path, None, "mp4", None, video_codec="mpeg4"), "no audio track"),
        (lambda path: soundfile.write(path, np.zeros(0), SAMPLE_RATE), "no audio that can be decoded"),
        (lambda path: path.mkdir(), "not a file"),
        (lambda path: None, "No such file"),
    ],
)
def test_invalid_file_error_names_cause(tmp_path, write_file, expected_message):
    write_file(tmp_path / "invalid.wav")
    with pytest.raises(AudioError, match=expected_message):
        open_audio(tmp_path / "invalid.wav", NO_AUDIO_LIMITS)


@pytest.mark.parametrize("file_name", ["list.m3u8", "list.ffconcat", "list.wav"])
def test_playlist_opens_no_file_or_connection(tmp_path, monkeypatch, file_name):
    monkeypatch.chdir(tmp_path)
    encode_media(tmp_path / "private.aac", EXAMPLE_WAVEFORM, "adts", "aac")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        listener_url = f"http://127.0.0.1:{listener.getsockname()[1]}/a.aac"
        hls_template = "#EXTM3U\n#EXT-X-TARGETDURATION:10\n#EXTINF:10,\n{}\n#EXT-X-ENDLIST\n"
        for playlist in (
            hls_template.format("private.aac"),
            hls_template.format(listener_url),
            "ffconcat version 1.0\nfile private.aac\n",
        ):
            (tmp_path / file_name).write_text(playlist)
            with pytest.raises(AudioError):
                open_audio(tmp_path / file_name, NO_AUDIO_LIMITS)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_limits_apply_without_duration_header(tmp_path):
    path = encode_media(
        tmp_path / "a.webm", EXAMPLE_WAVEFORM, "webm", "libopus", sample_rate=48000, is_seekable=False
    )
    with pytest.raises(AudioError, match=r"longer than the limit of 0\.001 hours"):
        open_audio(path, Settings(max_hours=0.001).audio_limits)
    with pytest.raises(AudioError, match="EARMARK_MAX_GB"):
        open_audio(path, Settings(max_gb=0.00001).audio_limits)


def test_overlong_file_is_rejected_before_full_decode(tmp_path):
    soundfile.write(tmp_path / "long.flac", np.zeros(800 * SAMPLE_RATE, np.int16), SAMPLE_RATE)
    events = []
    with pytest.raises(AudioError, match="longer than"):
        open_audio(tmp_path / "long.flac", AudioLimits(max_hours=0.2), events.append)
    assert max(event.completed for event in events) <= 130 * SAMPLE_RATE


def test_long_source_is_read_with_progress_after_file_is_deleted(tmp_path):
    sample_count = 130 * SAMPLE_RATE
    soundfile.write(tmp_path / "long.flac", np.zeros(sample_count, np.int16), SAMPLE_RATE)
    source = open_audio(tmp_path / "long.flac", NO_AUDIO_LIMITS)
    events = []
    (tmp_path / "long.flac").unlink()
    assert sum(map(len, source.iter_blocks(events.append))) == sample_count
    assert (events[-1].completed, events[-1].total) == (sample_count, sample_count)
