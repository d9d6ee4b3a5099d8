"""Loading and running the two ONNX models of diarization."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from earmark.audio.samples import SAMPLE_RATE, Waveform
from earmark.checkpoints.catalog import ModelSpec
from earmark.checkpoints.download import download_checkpoint
from earmark.errors import ModelError
from earmark.utils.progress import ProgressCallback

SEGMENTATION_MODEL = "onnx-community/pyannote-segmentation-3.0"
DEFAULT_SPEAKER_MODEL = "onnx-community/wespeaker-voxceleb-resnet34-LM"
DEFAULT_ONNX_FILE = "onnx/model.onnx"
MEL_BAND_COUNT = 80
PCM16_SCALE = 32768

# The active local speakers of each of the segmentation model's output classes.
POWERSET = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1]], np.float32)

type FloatArray = NDArray[np.float32]


class SegmentationModel:
    """pyannote segmentation 3.0, which distinguishes up to three speakers within one window."""

    def __init__(self, on_progress: ProgressCallback | None = None) -> None:
        """Download the model if necessary, and load it."""
        self._session = _create_session(SEGMENTATION_MODEL, on_progress)

    def predict_classes(self, window: Waveform) -> FloatArray:
        """Return the probability of each POWERSET class for each frame of `window`."""
        inputs = {self._session.get_inputs()[0].name: window[None, None]}
        scores = np.exp(self._session.run(None, inputs)[0][0])
        probabilities: FloatArray = scores / scores.sum(axis=1, keepdims=True)
        return probabilities


class SpeakerEncoder:
    """An embedding model whose input is WeSpeaker's filterbank features, or a batch of waveforms."""

    def __init__(self, name: str, on_progress: ProgressCallback | None = None) -> None:
        """Load `name`: the path of an ONNX file, a Hub ID, or HUB_ID:FILE."""
        self._session = _create_session(name, on_progress)
        inputs = self._session.get_inputs()
        self._takes_waveform = len(inputs[0].shape) == 2
        takes_filterbank = len(inputs[0].shape) == 3 and inputs[0].shape[2] == MEL_BAND_COUNT
        if len(inputs) != 1 or not (self._takes_waveform or takes_filterbank):
            raise ModelError(
                f"{name} is not a speaker embedding model: its input has the shape {inputs[0].shape}, "
                f"not (batch, frames, {MEL_BAND_COUNT}) or (batch, samples)."
            )

    def compute_embedding(self, clip: Waveform) -> FloatArray:
        """Return the unit-length embedding of the voice in `clip`."""
        features = clip if self._takes_waveform else compute_filterbank(clip)
        output = self._session.run(None, {self._session.get_inputs()[0].name: features[None]})[0]
        return normalize_vectors(np.nan_to_num(np.ravel(output)))


def normalize_vectors(vectors: FloatArray) -> FloatArray:
    """Scale `vectors` to unit length along the last axis. A zero vector stays zero."""
    normalized: FloatArray = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)
    return normalized


def compute_filterbank(clip: Waveform) -> FloatArray:
    """Return the mean-normalized Kaldi log mel features of `clip`, with WeSpeaker's training settings."""
    from transformers.audio_utils import spectrogram, window_function

    features = spectrogram(
        clip * PCM16_SCALE,
        window_function(400, "hamming", periodic=False),
        frame_length=400,
        hop_length=160,
        fft_length=512,
        power=2.0,
        center=False,
        preemphasis=0.97,
        mel_filters=_create_mel_filters(),
        mel_floor=float(np.finfo(np.float32).eps),
        log_mel="log",
        remove_dc_offset=True,
    ).T
    return np.ascontiguousarray(features - features.mean(axis=0), np.float32)


@cache
def _create_mel_filters() -> FloatArray:
    from transformers.audio_utils import mel_filter_bank

    return mel_filter_bank(
        num_frequency_bins=257,
        num_mel_filters=MEL_BAND_COUNT,
        min_frequency=20,
        max_frequency=SAMPLE_RATE // 2,
        sampling_rate=SAMPLE_RATE,
        mel_scale="kaldi",
        triangularize_in_mel_space=True,
    )


def _resolve_onnx_model(name: str) -> ModelSpec:
    path = Path(name).expanduser()
    if path.is_dir():
        return ModelSpec(name, str(path.resolve()), DEFAULT_ONNX_FILE)
    if path.is_absolute() or (path.suffix == ".onnx" and ":" not in name):
        return ModelSpec(name, str(path.parent.resolve()), path.name)
    repository, _, file_name = name.partition(":")
    return ModelSpec(name, repository, file_name or DEFAULT_ONNX_FILE)


def _create_session(name: str, on_progress: ProgressCallback | None) -> Any:
    import onnxruntime

    path = download_checkpoint(_resolve_onnx_model(name), on_progress)
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # the two models alternate
    try:
        return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's exceptions have no common base class
        raise ModelError(f"{name} is not a valid ONNX model: {error}") from error
