"""The Silero VAD model, as a stateless frame encoder followed by an LSTM.

The encoder takes most of the time, and can run on many parts of a recording at once. ONNX Runtime computes
its convolutions frame by frame, so they are rewritten as products over all frames, with the same weights.
"""

import math
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from earmark.audio.samples import Waveform

if TYPE_CHECKING:
    from onnx import ModelProto

CONTEXT_SAMPLES = 64  # from the end of the previous frame, prepended to each input frame
LSTM_STATE_SHAPE = (1, 1, 128)
SILERO_MODEL_PATH = "silero_vad/data/silero_vad_16k_sequence.onnx"  # within the silero-vad distribution

# The encoder's architecture, within one frame and its context.
FFT_SAMPLES = 256
HOP_SAMPLES = 128
REFLECTED_SAMPLES = 64  # appended for the last spectrum
SPECTRUM_COUNT = 4
CONV_STRIDES = (1, 2, 2, 1)


class SileroVad:
    """A stateful detector for consecutive frames of one recording."""

    def __init__(self) -> None:
        """Start with the state for the beginning of a recording."""
        self._hidden_state = np.zeros(LSTM_STATE_SHAPE, np.float32)
        self._cell_state = np.zeros(LSTM_STATE_SHAPE, np.float32)
        self._previous_frames: Waveform | None = None

    def predict_frames(self, frames: Waveform) -> NDArray[np.float32]:
        """Return the speech probability of each row of `frames`, of shape (frame count, FRAME_SAMPLES)."""
        features = encode_frames(frames, self._previous_frames)
        self._previous_frames = frames
        return self.classify_features(features)

    def classify_features(self, features: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return the speech probability of each frame of `features`, the next output of `encode_frames`."""
        _, session = load_sessions()
        inputs = {session.get_inputs()[0].name: features, "h": self._hidden_state, "c": self._cell_state}
        probabilities, self._hidden_state, self._cell_state = session.run(
            ["speech_probs", "hn", "cn"], inputs
        )
        return np.ravel(probabilities)


def encode_frames(frames: Waveform, previous_frames: Waveform | None) -> NDArray[np.float32]:
    """Return the LSTM's input for `frames`. `previous_frames` precede them, or are None at the start."""
    inputs = np.empty((len(frames), CONTEXT_SAMPLES + frames.shape[1] + REFLECTED_SAMPLES), np.float32)
    inputs[0, :CONTEXT_SAMPLES] = 0 if previous_frames is None else previous_frames[-1, -CONTEXT_SAMPLES:]
    inputs[1:, :CONTEXT_SAMPLES] = frames[:-1, -CONTEXT_SAMPLES:]
    inputs[:, CONTEXT_SAMPLES:-REFLECTED_SAMPLES] = frames
    inputs[:, -REFLECTED_SAMPLES:] = frames[:, -2 : -2 - REFLECTED_SAMPLES : -1]
    windows = np.ascontiguousarray(sliding_window_view(inputs, FFT_SAMPLES, axis=1)[:, ::HOP_SAMPLES])
    session, _ = load_sessions()
    features: NDArray[np.float32] = session.run(None, {"windows": windows})[0]
    return features[:, None]


def read_silero_model() -> bytes:
    """Read the ONNX file. Importing silero_vad would import torch and limit it to one thread."""
    return Path(str(distribution("silero-vad").locate_file(SILERO_MODEL_PATH))).read_bytes()


@cache
def load_sessions() -> tuple[Any, Any]:
    """Return the ONNX Runtime sessions of the encoder and of the LSTM. Each call uses one thread."""
    import onnx
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    model = onnx.load_from_string(read_silero_model())
    encoder, lstm = (
        onnxruntime.InferenceSession(part.SerializeToString(), options, providers=["CPUExecutionProvider"])
        for part in (_build_encoder(model), _extract_lstm(model))
    )
    return encoder, lstm


def _extract_lstm(model: "ModelProto") -> "ModelProto":
    """Return the part of `model` from its LSTM on."""
    from onnx import TensorProto, helper, utils

    input_name = next(node.input[0] for node in model.graph.node if node.op_type == "LSTM")
    model.graph.value_info.append(helper.make_tensor_value_info(input_name, TensorProto.FLOAT, None))
    return utils.Extractor(model).extract_model([input_name, "h", "c"], ["speech_probs", "hn", "cn"])


def _build_encoder(model: "ModelProto") -> "ModelProto":
    """Return an ONNX model from (frames, SPECTRUM_COUNT, FFT_SAMPLES) to (frames, LSTM input size)."""
    from onnx import TensorProto, helper, numpy_helper

    published_weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    cosines, sines = np.split(published_weights["stft.forward_basis_buffer"][:, 0].T, 2, axis=1)
    weights = {"cosines": cosines, "sines": sines}
    nodes = [
        ("MatMul", ["windows", "cosines"], "real"),
        ("MatMul", ["windows", "sines"], "imaginary"),
        ("Mul", ["real", "real"], "real_power"),
        ("Mul", ["imaginary", "imaginary"], "imaginary_power"),
        ("Add", ["real_power", "imaginary_power"], "power"),
        ("Sqrt", ["power"], "magnitude"),
        ("Flatten", ["magnitude"], "features0"),
    ]
    length = SPECTRUM_COUNT
    for index, stride in enumerate(CONV_STRIDES):
        weights[f"weight{index}"] = _convert_conv_to_matrix(
            published_weights[f"encoder.{index}.weight"], length, stride
        )
        length = math.ceil(length / stride)
        weights[f"bias{index}"] = np.tile(published_weights[f"encoder.{index}.bias"], length)
        nodes.append(("Gemm", [f"features{index}", f"weight{index}", f"bias{index}"], f"sum{index}"))
        nodes.append(("Relu", [f"sum{index}"], f"features{index + 1}"))
    graph = helper.make_graph(
        [helper.make_node(op_type, inputs, [output]) for op_type, inputs, output in nodes],
        "encoder",
        [helper.make_tensor_value_info("windows", TensorProto.FLOAT, None)],
        [helper.make_tensor_value_info(f"features{len(CONV_STRIDES)}", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    return helper.make_model(graph, ir_version=model.ir_version, opset_imports=model.opset_import)


def _convert_conv_to_matrix(weight: NDArray[np.float32], length: int, stride: int) -> NDArray[np.float32]:
    """Return the matrix that applies a zero-padded convolution to flattened (`length`, channels) features."""
    output_channels, input_channels, kernel_size = weight.shape
    padding = kernel_size // 2
    starts = range(0, length, stride)
    matrix = np.zeros((length + 2 * padding, input_channels, len(starts), output_channels), np.float32)
    for position, start in enumerate(starts):
        matrix[start : start + kernel_size, :, position] = weight.T
    return matrix[padding:-padding].reshape(length * input_channels, -1)
