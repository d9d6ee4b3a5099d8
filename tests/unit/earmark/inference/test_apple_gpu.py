"""Apple's GPU is used only after calibration. The device is simulated by a second fake recognizer."""

from functools import partial

import pytest

from earmark.checkpoints.catalog import ModelSpec
from earmark.inference.apple_gpu import APPLE_GPU_CONFIG, offer_apple_gpu
from earmark.inference.calibration import resolve_inference_config
from earmark.inference.model import AsrModel, load_model
from earmark.models.base import FLOAT32_CONFIG
from tests.support.mocks.fake_recognizer import FakeRecognizer
from tests.unit.earmark.inference.test_calibration import GARBLED_TEXT, LONG_RUN, REFERENCE_TEXT, SHORT_RUN


@pytest.fixture(autouse=True)
def apple_gpu(monkeypatch):
    monkeypatch.setattr("torch.backends.mps.is_available", lambda: True)


def raise_unsupported_operator():
    raise NotImplementedError("The operator is not implemented for the MPS device.")


@pytest.mark.parametrize(
    ("gpu_recognizer", "clips", "expected_config"),
    [
        (FakeRecognizer(REFERENCE_TEXT), LONG_RUN, APPLE_GPU_CONFIG),
        (FakeRecognizer(REFERENCE_TEXT), SHORT_RUN, FLOAT32_CONFIG),
        (FakeRecognizer(GARBLED_TEXT), LONG_RUN, FLOAT32_CONFIG),
        (FakeRecognizer(REFERENCE_TEXT, before_batch=raise_unsupported_operator), LONG_RUN, FLOAT32_CONFIG),
    ],
    ids=["agrees", "uncalibrated", "differs", "crashes"],
)
def test_apple_gpu_is_selected_only_if_it_agrees_with_cpu(gpu_recognizer, clips, expected_config):
    recognizers_by_device = {None: FakeRecognizer(REFERENCE_TEXT), "mps": gpu_recognizer}
    model = AsrModel(ModelSpec("fake", "fake"), partial(offer_apple_gpu, recognizers_by_device.get, None))
    config = resolve_inference_config(model, {"en": clips})
    assert config == expected_config
    assert model.transcribe(clips[:1], config)[0].text == REFERENCE_TEXT


def test_apple_gpu_is_a_candidate_unless_a_device_is_named(add_fake_model):
    add_fake_model()
    assert load_model("fake").candidate_configs == [APPLE_GPU_CONFIG]
    assert load_model("fake", device="cpu").candidate_configs == []
