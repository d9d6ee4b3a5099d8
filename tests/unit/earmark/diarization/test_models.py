"""The default speaker encoder, served by a mock Hub with the file layout and signature of the real export."""

import numpy as np
import onnx
import pytest

from earmark.diarization.models import DEFAULT_SPEAKER_MODEL, SpeakerEncoder
from earmark.errors import ModelError

# The first 80 of the 256 dimensions are the maxima of the mel bands.
WESPEAKER_GRAPH = """<ir_version: 9, opset_import: ["": 17]>
encoder (float[batch, frames, 80] input_features) => (float[batch, 256] last_hidden_state) {
    maxima = ReduceMax<axes = [1], keepdims = 0>(input_features)
    padding = Constant<value = int64[4] {0, 0, 0, 176}>()
    last_hidden_state = Pad(maxima, padding)
}"""


def test_default_encoder_downloads_and_receives_kaldi_filterbank(start_fake_hub, tmp_path):
    model_path, unused_path = tmp_path / "model.onnx", tmp_path / "unused"
    onnx.save(onnx.parser.parse_model(WESPEAKER_GRAPH), model_path)
    unused_path.write_text("{}")
    unused_names = ["config.json", "preprocessor_config.json", "onnx/model_fp16.onnx", "onnx/model_int8.onnx"]
    files = {**dict.fromkeys(unused_names, unused_path), "onnx/model.onnx": model_path}
    start_fake_hub().repositories = {"onnx-community/wespeaker-voxceleb-resnet34-LM": files}
    clip = np.random.default_rng(0).normal(0, 1e-3, 16000).astype(np.float32)
    clip[8000:] += 0.5 * np.sin(2 * np.pi * 1000 * np.arange(8000) / 16000) * np.hanning(8000)

    embedding = SpeakerEncoder(DEFAULT_SPEAKER_MODEL).compute_embedding(clip)

    assert embedding.shape == (256,)
    assert np.linalg.norm(embedding) == pytest.approx(1)
    assert embedding.argmax() == pytest.approx(27, abs=1)  # the Kaldi mel band that holds 1 kHz
    assert [path.name for path in tmp_path.glob("cache/*/snapshots/*/onnx/*")] == ["model.onnx"]


def test_missing_default_encoder_is_named_in_error(start_fake_hub):
    start_fake_hub()
    with pytest.raises(ModelError, match="wespeaker-voxceleb-resnet34-LM"):
        SpeakerEncoder(DEFAULT_SPEAKER_MODEL)
