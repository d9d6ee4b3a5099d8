"""Preprocessing, options and errors of a loaded model."""

import json
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from earmark.audio.loudness import TARGET_RMS
from earmark.audio.samples import SAMPLE_RATE
from earmark.errors import EarmarkError, ModelError
from earmark.inference.batching import iter_batches
from earmark.inference.model import MIN_CLIP_SAMPLES, load_model
from earmark.models.base import FLOAT32_CONFIG, InferenceConfig
from earmark.transcript import ComputeType
from earmark.transcription import EXAMPLE_AUDIO_PATH, transcribe
from tests.support.mocks.fake_recognizer import FakeRecognizer, write_fake_checkpoint

NOISE = np.random.default_rng(0).normal(0, 0.001, 5 * SAMPLE_RATE).astype(np.float32)
RELEASED_METADATA = {
    "id": "0123",
    "parent": "fake",
    "parent_id": "fake",
    "licence": "MIT",
    "languages": ["en"],
    "export": None,
    "settings": {},
    "format": 1,
}


@pytest.fixture
def quiet_speech_path(tmp_path):
    waveform, _ = soundfile.read(EXAMPLE_AUDIO_PATH, dtype="float32")
    soundfile.write(tmp_path / "quiet.wav", waveform / 20, SAMPLE_RATE, subtype="FLOAT")
    return tmp_path / "quiet.wav"


@pytest.mark.parametrize(
    ("is_finetuned", "compute_type", "expects_normalization"),
    [
        (True, "auto", True),
        (True, "float32", True),
        (True, "int8", True),
        (False, "auto", True),
        (False, "float32", False),
        (False, "int8", True),
    ],
)
def test_loudness_is_normalized_except_for_stock_float32(
    tmp_path, quiet_speech_path, is_finetuned, compute_type, expects_normalization
):
    int8 = FakeRecognizer("text")
    directory = tmp_path / "model"
    float32 = write_fake_checkpoint(directory, "text", variants={InferenceConfig(ComputeType.INT8): int8})
    if is_finetuned:
        (directory / "earmark.json").write_text(json.dumps(RELEASED_METADATA))
    transcribe(quiet_speech_path, load_model(directory, compute_type=compute_type))
    clip = (float32.last_clips + int8.last_clips)[0]
    assert (clip.std() > TARGET_RMS / 4) == expects_normalization


def test_model_skips_silent_and_very_short_clips(add_fake_model):
    recognizer = add_fake_model(text="word")
    clips = [NOISE[: MIN_CLIP_SAMPLES - 1], NOISE, np.zeros_like(NOISE), NOISE[:0]]
    hypotheses = load_model("fake").transcribe(clips, FLOAT32_CONFIG)
    assert [hypothesis.text for hypothesis in hypotheses] == ["", "word", "", ""]
    assert recognizer.clip_lengths == [len(NOISE)]


def test_model_splits_clip_longer_than_its_input(add_fake_model):
    recognizer = add_fake_model(text="word", max_input_samples=2 * SAMPLE_RATE)
    (hypothesis,) = load_model("fake").transcribe([NOISE], FLOAT32_CONFIG)
    assert max(recognizer.clip_lengths) <= 2 * SAMPLE_RATE
    assert sum(recognizer.clip_lengths) == len(NOISE)
    assert [word.start for word in hypothesis.words] == np.cumsum([0, *recognizer.clip_lengths[:-1]]).tolist()


def test_transcribe_applies_only_the_glossary_passed(add_fake_model, settings):
    add_fake_model(text="to new york")
    settings.data_directory.glossaries_directory.mkdir()
    (settings.data_directory.glossaries_directory / "en.txt").write_text("New York\n")
    model = load_model("fake")
    assert "New York" not in transcribe(EXAMPLE_AUDIO_PATH, model).text
    assert "to New York" in transcribe(EXAMPLE_AUDIO_PATH, model, glossary=["New York"]).text
    with pytest.raises(EarmarkError, match="must be a list"):
        transcribe(EXAMPLE_AUDIO_PATH, model, glossary="New York")


@pytest.mark.parametrize(
    ("compute_type", "message"),
    [("int4", "must be one of auto, float32"), ("fp16", "Use one of: auto, float32")],
)
def test_load_model_rejects_unavailable_compute_type(add_fake_model, compute_type, message):
    add_fake_model()
    with pytest.raises(ModelError, match=message):
        load_model("fake", compute_type=compute_type)


def test_batches_respect_limits_and_grow():
    def list_batch_sizes(sample_counts, **options):
        return [len(batch) for batch in iter_batches(sample_counts, int, **options)]

    assert list_batch_sizes(12 * [1], max_clips=4, first_batch_clips=1) == [1, 2, 4, 4, 1]
    assert list_batch_sizes([1, 1, 5, 1, 20], max_samples=10) == [2, 2, 1]


def test_imports_change_no_global_setting():
    script = """
import logging, os, sys
import earmark.inference.cache, earmark.transcription, earmark.checkpoints.upload
assert "torch" not in sys.modules
import torch, transformers
from huggingface_hub import constants
assert not constants.HF_HUB_DISABLE_TELEMETRY
assert logging.getLogger("huggingface_hub").level == logging.WARNING
earmark.inference.loading.import_model_libraries()
assert "ONEDNN_PRIMITIVE_CACHE_CAPACITY" not in os.environ
assert torch.backends.cuda.cudnn_sdp_enabled()
assert transformers.logging.get_verbosity() == logging.WARNING
assert "earmark" not in transformers.AttentionInterface()
"""
    subprocess.run([sys.executable, "-c", script], env={}, check=True)
