"""Decoding one audio stream of any container to 16 kHz mono blocks, with PyAV."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from earmark.audio.containers import FileSection, SectionReader, inspect_container
from earmark.audio.samples import SAMPLE_RATE, Waveform
from earmark.audio.timeline import Timeline, iter_silent_frames
from earmark.errors import AudioError

BLOCK_SAMPLES = 10 * SAMPLE_RATE
DURATION_TOLERANCE_SECONDS = 0.5  # between the header's duration and the decoded duration
MAX_CONCEALMENT_SECONDS = 60  # of silence that replaces one run of undecodable packets
MIN_START_DELAY_SECONDS = 0.1
MAX_START_DELAY_SECONDS = 600
COVARIANCE_DECAY = 0.25  # per block
OPPOSITE_PHASE_CORRELATION = -0.3
# FFmpeg estimates the duration of these formats from the bit rate or from the last timestamp.
FORMATS_WITHOUT_DURATION = ("aac", "ac3", "amr", "dts", "eac3", "loas", "mpeg", "mpegts", "ogg")
TAG_SIGNATURES = (b"ID3", b"TAG", b"APETAGEX")

CONTAINER_OPTIONS = {
    # With no protocol allowed, a playlist cannot make FFmpeg open another file or a URL.
    "protocol_whitelist": "none",
    # FFmpeg probes WAV packets for surround audio, which takes longer than decoding a short clip.
    "max_probe_packets": "4",
}


class _FrameFormat(NamedTuple):
    sample_rate: int
    sample_format: str
    layout: str
    channel_count: int


class AudioStreamDecoder:
    """A decoder for one audio stream of a file. Decoding sets the attributes that describe damage."""

    def __init__(self, path: Path, stream_index: int) -> None:
        """Select the audio stream at `stream_index`, in an order that puts the default stream first."""
        self.path = path
        self.stream_index = stream_index
        self.stream_count = 0
        self.damaged_region_count = 0  # runs of undecodable or missing packets
        self.skipped_jump_count = 0  # timestamp jumps that are too long to be gaps
        self.is_truncated = False
        self._layout = inspect_container(path)

    def is_longer_than(self, seconds: float) -> bool:
        """Compare the sum of the packet durations with `seconds`, which is much faster than decoding.

        A file that declares a shorter duration is not scanned, so False is no guarantee.
        """
        for section in self._layout.sections:
            with suppress(AudioError), _open_container(self.path, section) as container:
                stream = self._select_stream(container)
                if 0 < _get_declared_seconds(container, stream) < seconds / len(self._layout.sections):
                    continue
                time_base = float(stream.time_base or 1)
                for packet in self._iter_packets(container, stream):
                    seconds -= (packet.duration or 0) * time_base
                    if seconds < 0:
                        return True
        return False

    def iter_multichannel_blocks(self) -> Iterator[Waveform]:
        """Yield resampled blocks of shape (sample count, channel count)."""
        # Concatenated files can change the sample rate and channel layout mid-stream.
        for frame_format, frames in groupby(self._iter_frames(), _get_frame_format):
            chunks: list[Waveform] = []
            buffered_sample_count = 0
            for frame in _resample_frames(frames):
                samples = np.asarray(frame.to_ndarray(), np.float32)
                chunks.append(samples.reshape(-1, frame_format.channel_count))
                buffered_sample_count += frame.samples
                if buffered_sample_count >= BLOCK_SAMPLES:
                    yield _concatenate_finite(chunks)
                    chunks = []
                    buffered_sample_count = 0
            if buffered_sample_count:
                yield _concatenate_finite(chunks)

    def _iter_frames(self) -> Iterator[av.AudioFrame]:
        self.damaged_region_count = self._layout.missing_region_count
        self.skipped_jump_count = 0
        self.is_truncated = self._layout.is_truncated
        errors = []
        for section in self._layout.sections:
            try:
                yield from self._iter_section_frames(section)
            except AudioError as error:
                errors.append(error)
        if len(errors) == len(self._layout.sections):
            raise errors[0]
        self.damaged_region_count += len(errors)

    def _iter_section_frames(self, section: FileSection) -> Iterator[av.AudioFrame]:
        with _open_container(self.path, section) as container:
            stream = self._select_stream(container)
            delay_seconds = _get_start_delay_seconds(container, stream)
            yield from iter_silent_frames(delay_seconds)
            timeline = Timeline(container.format.name, float(stream.time_base or 0))
            decoded_seconds = delay_seconds
            frames = self._decode_packets(container, stream)
            for frame in timeline.fill_gaps(frames) if section.has_single_clock else frames:
                decoded_seconds += frame.samples / frame.sample_rate
                yield frame
            self.skipped_jump_count += timeline.skipped_jump_count
            if container.format.name in ("matroska,webm", "flv", "asf", "nut"):
                # These declare the last timestamp, which exceeds the duration unless the first one is 0.
                decoded_seconds = max(decoded_seconds, timeline.end_seconds or 0)
            missing_seconds = _get_declared_seconds(container, stream) - decoded_seconds
            if missing_seconds > DURATION_TOLERANCE_SECONDS and not section.patch:
                self.is_truncated = True

    def _decode_packets(self, container: InputContainer, stream: av.AudioStream) -> Iterator[av.AudioFrame]:
        lost_seconds = 0.0
        is_damaged = False
        for packet in self._iter_packets(container, stream):
            try:
                frames = stream.decode(packet)
            except av.FFmpegError:
                lost_seconds += float((packet.duration or 0) * (stream.time_base or 0))
                # Joined MP3 and AAC files have tags between their frames.
                is_damaged = is_damaged or not bytes(packet).startswith(TAG_SIGNATURES)
                continue
            if lost_seconds and frames:
                # Replacing the lost packets with silence preserves all later timestamps.
                if is_damaged:
                    self.damaged_region_count += 1
                yield from iter_silent_frames(min(lost_seconds, MAX_CONCEALMENT_SECONDS))
                lost_seconds = 0
                is_damaged = False
            yield from frames

    def _select_stream(self, container: InputContainer) -> av.AudioStream:
        streams = [stream for stream in container.streams.audio if stream.codec_context]
        self.stream_count = len(streams)
        if self.stream_index >= self.stream_count:
            raise AudioError("This file has no audio track.")
        streams.sort(key=lambda stream: not stream.disposition & Disposition.default)
        return streams[self.stream_index]

    def _iter_packets(self, container: InputContainer, stream: av.AudioStream) -> Iterator[av.Packet[Any]]:
        try:
            yield from container.demux(stream)
        except av.FFmpegError:
            self.is_truncated = True


def convert_to_mono(blocks: Iterable[Waveform], channel_index: int | None = None) -> Iterator[Waveform]:
    """Downmix multichannel `blocks`, or select the channel `channel_index` of those that are stereo."""
    covariance = np.zeros((1, 1))
    for block in blocks:
        if channel_index is not None and block.shape[1] == 2:
            yield np.ascontiguousarray(block[:, channel_index])
            continue
        if block.shape[1] == 1:
            covariance = np.zeros((1, 1))
            yield block[:, 0] + np.float32(0)  # like a downmix, this turns -0.0 into 0.0 for the content hash
            continue
        centered = np.ascontiguousarray(block.T)  # reductions over interleaved samples are slow
        centered = centered - centered.mean(axis=1, keepdims=True)
        block_covariance = (centered @ centered.T).astype(np.float64)
        if len(covariance) == block.shape[1]:
            # Recent blocks contribute too, so that a pause does not change the downmix.
            covariance = COVARIANCE_DECAY * covariance + block_covariance
        else:
            covariance = block_covariance
        yield block @ _compute_downmix_weights(covariance)


@contextmanager
def _open_container(path: Path, section: FileSection) -> Iterator[InputContainer]:
    with path.open("rb") as file:
        try:
            container = av.open(SectionReader(file, section), "r", container_options=dict(CONTAINER_OPTIONS))
        except (av.FFmpegError, OSError):
            raise AudioError(_describe_open_failure(path)) from None
        with container:
            yield container


def _describe_open_failure(path: Path) -> str:
    with path.open("rb") as file:
        header = file.read(12)
    if header[4:8] == b"ftyp":
        return "This MP4 file has no index, so it is probably truncated. Copy or export it again."
    return "This is not an audio or video file, or it is damaged. Playlists are not followed."


def _get_frame_format(frame: av.AudioFrame) -> _FrameFormat:
    layout = frame.layout
    return _FrameFormat(frame.sample_rate, frame.format.name, layout.name, layout.nb_channels)


def _resample_frames(frames: Iterator[av.AudioFrame]) -> Iterator[av.AudioFrame]:
    resampler = av.AudioResampler("flt", rate=SAMPLE_RATE, frame_size=SAMPLE_RATE)
    for frame in frames:
        frame.pts = None
        yield from resampler.resample(frame)
    yield from resampler.resample(None)


def _concatenate_finite(chunks: list[Waveform]) -> Waveform:
    """Concatenate `chunks`, replacing NaN and infinite samples with 0."""
    block = np.concatenate(chunks)
    if not (is_finite := np.isfinite(block)).all():
        block[~is_finite] = 0
    return block


def _get_declared_seconds(container: InputContainer, stream: av.AudioStream) -> float:
    """Return the header's duration, or 0 if it is an estimate or may belong to another stream."""
    format_name = container.format.name
    is_mp3_without_xing_header = format_name == "mp3" and not stream.start_time
    is_shared_duration = format_name == "asf" and len(container.streams) > 1
    if format_name in FORMATS_WITHOUT_DURATION or is_mp3_without_xing_header or is_shared_duration:
        return 0
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    if matroska_tag := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):
        hours, minutes, seconds = matroska_tag.groups()
        return int(hours) * 3600 + int(minutes) * 60 + float(seconds)
    if len(container.streams) == 1:
        return (container.duration or 0) / av.time_base
    return 0


def _get_start_delay_seconds(container: InputContainer, stream: av.AudioStream) -> float:
    """Return how long after the video the audio starts. Subtitle timestamps must include this delay."""
    if stream.start_time is None or container.start_time is None or not stream.time_base:
        return 0
    delay_seconds = float(stream.start_time * stream.time_base) - container.start_time / av.time_base
    return delay_seconds if MIN_START_DELAY_SECONDS < delay_seconds < MAX_START_DELAY_SECONDS else 0


def _compute_downmix_weights(covariance: np.ndarray) -> Waveform:
    """Return weights that average the channels, inverting any in opposite phase to avoid cancellation."""
    power = np.diag(covariance)
    loudest_channel = power.argmax()
    threshold = OPPOSITE_PHASE_CORRELATION * np.sqrt(power * power[loudest_channel])
    is_opposite_phase = covariance[loudest_channel] < threshold
    signs = np.where(is_opposite_phase == is_opposite_phase[0], 1, -1)
    return np.asarray(signs / len(power), np.float32)
