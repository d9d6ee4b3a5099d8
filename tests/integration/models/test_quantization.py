"""This machine's low-precision configurations, compared with float32."""

import jiwer
import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pad_sequence

from earmark.inference import calibration
from earmark.inference.model import load_model
from earmark.kernels import buckets
from earmark.kernels.device import get_cpu_features
from earmark.kernels.feature_encoder import FusedFeatureEncoder
from earmark.models.base import InferenceConfig
from earmark.transcript import ComputeType

pytestmark = pytest.mark.skipif(
    not get_cpu_features().has_onednn or torch.cuda.is_available(), reason="needs int8 on a CPU"
)


@pytest.fixture
def clips(example_waveform, example_clip):
    return [example_waveform, example_clip]


@pytest.mark.network
@pytest.mark.parametrize("name", ["whisper-tiny", "wav2vec2-english"])
def test_every_candidate_preserves_text_of_clear_speech(get_bundled_model, clips, name):
    recognizer = get_bundled_model(name).recognizer
    expected_texts = [hypothesis.text for hypothesis in recognizer.transcribe(clips, "en")]
    assert recognizer.candidate_configs
    for config in recognizer.candidate_configs:
        hypotheses = recognizer.create_variant(config).transcribe(clips, "en")
        assert jiwer.cer(expected_texts, [hypothesis.text for hypothesis in hypotheses]) < 0.03


@torch.inference_mode()
def test_every_gigaam_candidate_is_close_to_float32(create_gigaam_checkpoint, clips):
    recognizer = load_model(create_gigaam_checkpoint("small")).recognizer
    inputs = recognizer.prepare_inputs(clips)
    expected, _ = recognizer.module(*inputs)
    assert recognizer.candidate_configs
    for config in recognizer.candidate_configs:
        actual, _ = recognizer.create_variant(config).module(*inputs)
        assert 0 < (actual - expected).abs().mean() < 0.05


@pytest.mark.network
def test_fused_feature_encoder_matches_stock_in_padded_batch(get_bundled_model, clips):
    recognizer = get_bundled_model("wav2vec2-english").recognizer
    stock_encoder = recognizer.module.base_model.feature_extractor
    fused_encoder = FusedFeatureEncoder(stock_encoder, ComputeType.FLOAT32)
    waveforms = [recognizer.extract_features(clip) for clip in clips]
    with torch.inference_mode():
        sample_counts = torch.tensor([len(waveform) for waveform in waveforms])
        features = fused_encoder.encode_padded(pad_sequence(waveforms, batch_first=True), sample_counts)
        for waveform, actual in zip(waveforms, features, strict=True):
            expected = stock_encoder(waveform[None])[0].T
            assert fused_encoder.count_output_frames(len(waveform)) == len(expected)
            assert torch.allclose(actual[: len(expected)], expected, atol=1e-4)


@pytest.mark.network
@pytest.mark.parametrize("family", ["wav2vec2", "gigaam"])
def test_padding_to_buckets_preserves_log_probs(
    get_bundled_model, create_gigaam_checkpoint, monkeypatch, clips, family
):
    if family == "gigaam":
        recognizer = padded = load_model(create_gigaam_checkpoint("small")).recognizer
    else:
        recognizer = get_bundled_model("wav2vec2-english").recognizer
        padded = recognizer.create_variant(InferenceConfig())
    clips = [clips[1], clips[1][:9001] + 0.1, clips[1][:20_000]]
    expected = [recognizer.compute_log_probs([clip])[0] for clip in clips]
    monkeypatch.setattr(buckets, "_get_padded_length", lambda length, _: buckets.round_up_to_bucket(length))
    with torch.inference_mode():
        actual = buckets.map_over_buckets(padded._compute_batch_log_probs, clips)
    for actual_log_probs, expected_log_probs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(actual_log_probs, expected_log_probs, atol=0.01)


@pytest.mark.network
def test_calibration_rejects_int8_for_checkpoint_with_outlier_channel(
    tmp_path, monkeypatch, example_waveform
):
    recognizer = load_model("wav2vec2-english").recognizer
    expected_text = recognizer.transcribe([example_waveform], "en")[0].text
    # The float32 function is unchanged, but one channel becomes so large that int8 rounds the others to 0.
    projection = recognizer.module.base_model.feature_projection
    with torch.no_grad():
        projection.layer_norm.weight[0] *= 2**14
        projection.layer_norm.bias[0] *= 2**14
        projection.projection.weight[:, 0] /= 2**14
    recognizer.save(tmp_path / "outlier")
    monkeypatch.setattr(calibration, "MIN_CALIBRATION_CHARACTERS", len(expected_text) // 2)
    monkeypatch.setattr(calibration, "MIN_CALIBRATION_SAMPLES", 0)
    for name, expects_int8 in (("wav2vec2-english", True), (tmp_path / "outlier", False)):
        model = load_model(name)
        config = calibration.resolve_inference_config(model, {"en": [example_waveform]})
        assert (config.compute_type is ComputeType.INT8) == expects_int8
        assert jiwer.cer(expected_text, model.transcribe([example_waveform], config, "en")[0].text) < 0.02
