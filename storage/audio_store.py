"""Recordings on disk, as 16 kHz mono 16-bit FLAC files with generated names."""

import hashlib
import math
import os
import uuid
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import soundfile

from earmark.audio.flac import convert_to_pcm16
from earmark.audio.samples import SAMPLE_RATE, Span, Waveform
from earmark.errors import AudioError, EarmarkError
from storage.tables import Recording

MIN_UNSCALED_PEAK = 1 / 64  # quieter audio would lose too much resolution in 16 bits
FLAC_MD5_OFFSET = 26  # bytes; the STREAMINFO block stores the MD5 digest of the decoded samples there
VERIFICATION_BLOCK_SAMPLES = 60 * SAMPLE_RATE


class StoredAudioError(AudioError):
    """The stored audio of `recording` is missing or damaged."""

    def __init__(self, recording: Recording) -> None:
        super().__init__(
            f"The audio of “{recording.display_name}” is missing or damaged (audio/{recording.file_name}). "
            "Import the original file again to repair it."
        )


class AudioStore:
    """The immutable audio files in `directory`."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def write_audio(self, blocks: Iterable[Waveform], peak_amplitude: float) -> str:
        """Write `blocks` to a new file, and return its name once it is durable."""
        path = self.directory / f"{uuid.uuid4().hex}.flac"
        self.directory.mkdir(exist_ok=True)
        gain = np.float32(_compute_gain(peak_amplitude))
        try:
            with soundfile.SoundFile(path, "w", SAMPLE_RATE, channels=1, subtype="PCM_16") as flac_file:
                for block in blocks:
                    flac_file.write(convert_to_pcm16(block * gain))
            with path.open("r+b") as file:
                os.fsync(file.fileno())
        except soundfile.LibsndfileError as error:
            path.unlink(missing_ok=True)
            raise EarmarkError(f"Audio cannot be written to {self.directory}. Is the disk full?") from error
        except BaseException:
            path.unlink(missing_ok=True)
            raise
        return path.name

    def read_clip(self, file_name: str, span: Span) -> Waveform:
        """Read the samples in `span` from the file `file_name`."""
        path = self.directory / file_name
        try:
            waveform: Waveform = soundfile.read(path, start=span.start, stop=span.end, dtype="float32")[0]
        except soundfile.LibsndfileError as error:
            raise AudioError(f"The stored audio {path} is missing or damaged.") from error
        if len(waveform) != span.sample_count:
            raise AudioError(f"The stored audio {path} is damaged: it ends before sample {span.end}.")
        return waveform

    def read_recording_clip(self, recording: Recording, span: Span) -> Waveform:
        """Read the samples in `span` of `recording`, or raise StoredAudioError, which names the recording."""
        try:
            return self.read_clip(recording.file_name, span)
        except AudioError as error:
            raise StoredAudioError(recording) from error

    def has_audio(self, recording: Recording) -> bool:
        """Return whether the audio file of `recording` exists."""
        return (self.directory / recording.file_name).is_file()

    def replace_audio(self, file_name: str, blocks: Iterable[Waveform], peak_amplitude: float) -> None:
        """Write `blocks` atomically in place of the missing or damaged file `file_name`."""
        (self.directory / self.write_audio(blocks, peak_amplitude)).replace(self.directory / file_name)

    def delete_audio(self, file_name: str) -> None:
        """Delete the file `file_name`, if it exists."""
        (self.directory / file_name).unlink(missing_ok=True)


def is_audio_intact(path: Path, sample_count: int) -> bool:
    """Return whether the FLAC file `path` decodes to `sample_count` samples that match its MD5 digest."""
    hasher = hashlib.md5(usedforsecurity=False)
    try:
        with path.open("rb") as file:
            file.seek(FLAC_MD5_OFFSET)
            expected_digest = file.read(hasher.digest_size)
        with soundfile.SoundFile(path) as flac_file:
            if flac_file.frames != sample_count:
                return False
            for block in flac_file.blocks(VERIFICATION_BLOCK_SAMPLES, dtype="int16"):
                hasher.update(block.astype("<i2").tobytes())
    except (OSError, soundfile.LibsndfileError):
        return False
    return hasher.digest() == expected_digest


def _compute_gain(peak_amplitude: float) -> float:
    """Return 1, unless PCM16 would clip the signal or bury it in quantization noise.

    Any other gain is a power of two, which adds no rounding error.
    """
    if peak_amplitude == 0 or MIN_UNSCALED_PEAK <= peak_amplitude <= 1:
        return 1
    return 2.0 ** -math.ceil(math.log2(peak_amplitude))
