"""16-bit PCM conversion, FLAC encoding and audio fingerprints."""

import hashlib
import io

import numpy as np
import soundfile
from numpy.typing import NDArray

from earmark.audio.samples import SAMPLE_RATE, Waveform

FINGERPRINT_HEX_DIGITS = 20  # model directories store fingerprints of this length


def convert_to_pcm16(waveform: Waveform) -> NDArray[np.int16]:
    """Quantize `waveform` with the scale that decoders use, so that 16-bit audio round-trips exactly."""
    samples: NDArray[np.int16] = np.rint(waveform * 32768).clip(-32768, 32767).astype(np.int16)
    return samples


def compute_audio_fingerprint(waveform: Waveform) -> str:
    """Hash the 16-bit samples of `waveform`, which storing or exporting a clip does not change."""
    little_endian_samples = convert_to_pcm16(waveform).astype("<i2")
    return hashlib.sha256(little_endian_samples.tobytes()).hexdigest()[:FINGERPRINT_HEX_DIGITS]


def encode_flac(waveform: Waveform) -> bytes:
    """Encode `waveform` as a 16-bit FLAC file."""
    buffer = io.BytesIO()
    soundfile.write(buffer, convert_to_pcm16(waveform), SAMPLE_RATE, format="FLAC")
    return buffer.getvalue()
