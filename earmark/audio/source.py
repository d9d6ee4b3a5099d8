"""Decoding and validating an audio or video file, whose samples can then be read repeatedly."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from earmark.audio.channels import ChannelLevelMeter
from earmark.audio.decoder import BLOCK_SAMPLES, AudioStreamDecoder, convert_to_mono
from earmark.audio.samples import Span, Waveform, format_timestamp, to_seconds
from earmark.audio.spool import MAX_IN_MEMORY_SAMPLES, SampleSpool
from earmark.audio.timeline import MAX_GAP_SECONDS
from earmark.audio.vad import VoiceActivity, VoiceActivityDetector, compute_speech_probabilities
from earmark.errors import AudioError
from earmark.settings import NO_AUDIO_LIMITS, AudioLimits
from earmark.utils.progress import ProgressCallback, ProgressEvent, ProgressStage

# Receives the samples of the stream that is being decoded, and the voice activity of their first part.
type CheckpointCallback = Callable[[SampleSpool, VoiceActivity], None]


@dataclass(frozen=True)
class AudioSource:
    """A decoded audio stream and its measurements."""

    decoder: AudioStreamDecoder
    samples: SampleSpool
    peak_amplitude: float
    warnings: tuple[str, ...]
    channel_index: int | None = None  # None for the downmix of all channels
    has_independent_channels: bool = False  # by their levels alone; either may contain no speech
    voice_activity: VoiceActivity | None = None  # set if VAD ran during decoding

    @property
    def sample_count(self) -> int:
        """The length in samples."""
        return self.samples.sample_count

    @cached_property
    def content_hash(self) -> str:
        """The SHA-256 of the decoded samples, which is independent of the file name and tags."""
        hasher = hashlib.sha256()
        for block in self.iter_blocks():
            hasher.update(block.data)
        return hasher.hexdigest()

    def iter_blocks(self, on_progress: ProgressCallback | None = None) -> Iterator[Waveform]:
        """Yield the audio from its start, reporting the number of samples read to `on_progress`."""
        for start in range(0, self.sample_count, BLOCK_SAMPLES):
            end = min(start + BLOCK_SAMPLES, self.sample_count)
            yield self.samples.read_span(Span(start, end))
            if on_progress:
                on_progress(ProgressEvent(ProgressStage.READING_AUDIO, end, self.sample_count))

    def detect_voice_activity(self, on_progress: ProgressCallback | None = None) -> VoiceActivity:
        """Return `voice_activity`, or run VAD if that is None."""
        return self.voice_activity or compute_speech_probabilities(self.iter_blocks(on_progress))


def open_audio(
    path: Path,
    limits: AudioLimits,
    on_progress: ProgressCallback | None = None,
    *,
    run_vad: bool = False,
    on_checkpoint: CheckpointCallback | None = None,
) -> AudioSource:
    """Decode the file at `path`, and check it against `limits`.

    With `run_vad`, other threads run VAD meanwhile, and `on_checkpoint` receives their partial results.
    An AudioError gives the cause without the file name, because only the caller knows the user's name for it.
    """
    scan_stream = partial(
        _scan_stream, limits=limits, on_progress=on_progress, run_vad=run_vad, on_checkpoint=on_checkpoint
    )
    try:
        _check_file_size(path, limits)
        source = scan_stream(AudioStreamDecoder(path, 0))
        # Screen recorders and cameras often write a silent track before the real one.
        for stream_index in range(1, source.decoder.stream_count):
            if source.peak_amplitude:
                break
            source = scan_stream(AudioStreamDecoder(path, stream_index))
    except OSError as error:
        raise AudioError(f"This file cannot be read: {error.strerror}.") from None
    if not source.sample_count:
        raise AudioError("This file contains no audio that can be decoded.")
    return source


def open_channel(
    source: AudioSource,
    channel_index: int,
    on_progress: ProgressCallback | None = None,
    *,
    run_vad: bool = False,
) -> AudioSource:
    """Decode the channel `channel_index` of the stereo `source` as a source of its own."""
    return _scan_stream(source.decoder, NO_AUDIO_LIMITS, on_progress, channel_index, run_vad=run_vad)


def _check_file_size(path: Path, limits: AudioLimits) -> None:
    size_bytes = path.stat().st_size
    if not path.is_file():
        raise AudioError("This is not a file.")
    if not size_bytes:
        raise AudioError("This file is empty.")
    if size_bytes > limits.max_file_bytes:
        raise AudioError(
            f"This file is {size_bytes / 1e9:.3g} GB, above the limit of {limits.max_file_bytes / 1e9:g} GB. "
            "Split it, or raise EARMARK_MAX_GB."
        )


def _scan_stream(
    decoder: AudioStreamDecoder,
    limits: AudioLimits,
    on_progress: ProgressCallback | None,
    channel_index: int | None = None,
    *,
    run_vad: bool,
    on_checkpoint: CheckpointCallback | None = None,
) -> AudioSource:
    samples = SampleSpool()
    peak_amplitude = 0.0
    level_meter = ChannelLevelMeter()
    blocks = convert_to_mono(level_meter.measure_levels(decoder.iter_multichannel_blocks()), channel_index)
    with VoiceActivityDetector(partial(on_checkpoint, samples) if on_checkpoint else None) as detector:
        for block in blocks:
            _check_duration(decoder, Span(samples.sample_count, samples.sample_count + len(block)), limits)
            samples.append_block(block)
            peak_amplitude = max(peak_amplitude, float(np.abs(block).max()))
            if run_vad:
                detector.add_block(block)
            if on_progress:
                on_progress(ProgressEvent(ProgressStage.READING_AUDIO, samples.sample_count))
        voice_activity = detector.finish_recording() if run_vad and samples.sample_count else None
    return AudioSource(
        decoder,
        samples,
        peak_amplitude,
        _collect_warnings(decoder, samples.sample_count),
        channel_index,
        has_independent_channels=channel_index is None and level_meter.has_independent_channels(),
        voice_activity=voice_activity,
    )


def _check_duration(decoder: AudioStreamDecoder, block_span: Span, limits: AudioLimits) -> None:
    max_seconds = limits.max_hours * 3600
    # Once a file proves long, its packet durations can reject it without decoding up to the limit.
    is_first_long_block = block_span.start <= MAX_IN_MEMORY_SAMPLES < block_span.end
    if to_seconds(block_span.end) > max_seconds or (
        is_first_long_block and decoder.is_longer_than(max_seconds + 1)
    ):
        raise AudioError(
            f"This recording is longer than the limit of {limits.max_hours:g} hours. "
            "Split it, or raise EARMARK_MAX_HOURS."
        )


def _collect_warnings(decoder: AudioStreamDecoder, sample_count: int) -> tuple[str, ...]:
    warnings = []
    if decoder.is_truncated:
        warnings.append(
            f"This file is truncated at {format_timestamp(sample_count)}. The audio up to there was read."
        )
    if decoder.damaged_region_count:
        warnings.append(
            f"This file is damaged in {decoder.damaged_region_count} region(s), which were read as silence."
        )
    if decoder.skipped_jump_count:
        warnings.append(
            f"This file's timestamps jump by more than {MAX_GAP_SECONDS // 60} minutes in "
            f"{decoder.skipped_jump_count} position(s). The audio was joined there without a gap."
        )
    if decoder.stream_count > 1:
        warnings.append(
            f"This file has {decoder.stream_count} audio tracks. Only the first non-silent track was read."
        )
    return tuple(warnings)
