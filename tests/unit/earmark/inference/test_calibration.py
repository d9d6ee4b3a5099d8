"""A compute type is selected once, before the first result, by its agreement with float32."""

import json

import numpy as np
import pytest
import soundfile

from earmark.audio.samples import SAMPLE_RATE
from earmark.errors import ModelError
from earmark.inference import calibration
from earmark.inference.calibration import PrecisionCalibrator, resolve_inference_config
from earmark.inference.calibration_cache import CalibrationCache, CalibrationState, compute_calibration_key
from earmark.inference.model import load_model
from earmark.models.base import FLOAT32_CONFIG, InferenceConfig
from earmark.settings import NO_AUDIO_LIMITS
from earmark.transcript import ComputeType
from earmark.transcription import EXAMPLE_AUDIO_PATH, segment_audio, transcribe
from tests.support.mocks.fake_recognizer import FakeRecognizer

INT8 = InferenceConfig(ComputeType.INT8)
BF16 = InferenceConfig(ComputeType.BF16)
REFERENCE_TEXT = " ".join(101 * ["word"])  # one batch of four clips has enough characters
GARBLED_TEXT = REFERENCE_TEXT.replace("word", "ward", 8)
CLIP = np.random.default_rng(0).normal(0, 0.1, 10 * SAMPLE_RATE).astype(np.float32)
LONG_RUN = 30 * [CLIP]
SHORT_RUN = 17 * [CLIP]


@pytest.fixture
def add_variants(add_fake_model):
    """Return a function from `int8=text, ...` to the float32 recognizer and one for each compute type."""

    def register_variants(confidence=0.9, **texts):
        variants = {InferenceConfig(ComputeType(name)): FakeRecognizer(text) for name, text in texts.items()}
        reference = add_fake_model(text=REFERENCE_TEXT, confidence=confidence, variants=variants)
        return reference, *variants.values()

    return register_variants


@pytest.fixture
def load_cached_model(settings):
    """Return a function that loads the fake model as a new process would, with the stored calibration."""
    return lambda **options: load_model(
        "fake", calibration_cache=CalibrationCache(settings.data_directory), **options
    )


@pytest.fixture
def get_summaries(settings, data_directory):
    return lambda: CalibrationCache(settings.data_directory).get_summaries(data_directory / "fake")


@pytest.fixture
def short_minimum_duration(monkeypatch):
    """Let two copies of the example recording, but not one, be long enough to calibrate on."""
    speech_samples = sum(map(len, segment_audio(EXAMPLE_AUDIO_PATH, NO_AUDIO_LIMITS).iter_clips()))
    monkeypatch.setattr(calibration, "MIN_CALIBRATION_SAMPLES", speech_samples + 1)
    monkeypatch.setattr(calibration, "MIN_CALIBRATION_CHARACTERS", 600)


def resolve_config(model, clips=LONG_RUN, language="en"):
    return resolve_inference_config(model, {language: clips})


def raise_kernel_error():
    raise RuntimeError("no such kernel")


def test_calibration_is_stored_per_language(add_variants, load_cached_model, get_summaries):
    reference, _ = add_variants(int8=REFERENCE_TEXT)
    assert resolve_config(load_cached_model()) == INT8
    assert len(reference.clip_lengths) == 4
    assert get_summaries() == {"en": "int8"}

    unread_clips = iter(LONG_RUN)
    model = load_cached_model()
    assert resolve_config(model, unread_clips) == INT8
    assert len(list(unread_clips)) == len(LONG_RUN)
    assert resolve_config(model, SHORT_RUN) == INT8
    assert resolve_config(model, SHORT_RUN, "fr") == FLOAT32_CONFIG
    assert len(reference.clip_lengths) == 4


def test_short_run_uses_float32_without_calibrating(add_variants, load_cached_model, settings):
    reference, int8 = add_variants(int8=REFERENCE_TEXT)
    assert resolve_config(load_cached_model(), SHORT_RUN) == FLOAT32_CONFIG
    assert reference.clip_lengths == int8.clip_lengths == []
    assert not settings.data_directory.calibration_directory.exists()


def test_calibration_rejects_type_that_changes_words(add_variants, load_cached_model, get_summaries):
    recognizers = add_variants(int8=GARBLED_TEXT, bf16=REFERENCE_TEXT)
    assert resolve_config(load_cached_model()) == BF16
    assert get_summaries() == {"en": "bf16"}
    assert [len(recognizer.clip_lengths) for recognizer in recognizers] == [4, 4, 4]


def test_low_confidence_model_has_same_mismatch_limit(add_variants, load_cached_model, get_summaries):
    add_variants(confidence=0.5, int8=GARBLED_TEXT)
    assert resolve_config(load_cached_model()) == FLOAT32_CONFIG
    assert get_summaries() == {"en": "float32"}


def test_inconclusive_runs_accumulate(add_variants, load_cached_model, get_summaries):
    add_variants(confidence=0.5, int8=REFERENCE_TEXT)  # needs 20 clips
    assert resolve_config(load_cached_model(), 18 * [CLIP]) == FLOAT32_CONFIG
    assert get_summaries() == {}
    assert resolve_config(load_cached_model(), 18 * [CLIP]) == INT8


def test_calibration_reads_bounded_audio(add_variants, load_cached_model):
    reference, _ = add_variants(int8="")
    reference.text = ""
    assert resolve_config(load_cached_model(), 1000 * [CLIP]) == FLOAT32_CONFIG
    assert sum(reference.clip_lengths) == calibration.MAX_CALIBRATION_SAMPLES


def test_calibrator_step_runs_one_batch(add_variants, load_cached_model):
    _, int8, bf16 = add_variants(int8=GARBLED_TEXT, bf16=REFERENCE_TEXT)
    calibrator = PrecisionCalibrator({"en": LONG_RUN})
    assert calibrator.run_step(load_cached_model()) is None
    assert (len(int8.clip_lengths), len(bf16.clip_lengths)) == (4, 0)
    assert calibrator.run_step(load_cached_model()) is None
    assert calibrator.run_step(load_cached_model()) == BF16


def test_languages_that_disagree_use_float32(add_variants, load_cached_model):
    add_variants(int8=REFERENCE_TEXT)
    model = load_cached_model()
    assert resolve_inference_config(model, {"en": LONG_RUN, "fr": SHORT_RUN}) == FLOAT32_CONFIG
    assert resolve_inference_config(model, {"en": SHORT_RUN, "fr": LONG_RUN}) == INT8


def test_explicit_compute_type_skips_calibration(add_variants, load_cached_model):
    reference, _ = add_variants(int8=GARBLED_TEXT)
    model = load_cached_model(compute_type="int8")
    assert transcribe(EXAMPLE_AUDIO_PATH, model).compute_type == "int8"
    assert reference.clip_lengths == []
    assert transcribe(EXAMPLE_AUDIO_PATH, model, exact=True).compute_type == "float32"
    assert reference.clip_lengths


def test_long_file_has_one_compute_type(add_variants, load_cached_model, short_minimum_duration, tmp_path):
    # The difference is within the limit, and shows which variant produced each segment.
    add_variants(int8=REFERENCE_TEXT + "s")
    waveform, _ = soundfile.read(EXAMPLE_AUDIO_PATH, dtype="float32")
    soundfile.write(tmp_path / "long.wav", np.tile(np.pad(waveform, (0, 2 * SAMPLE_RATE)), 6), SAMPLE_RATE)
    transcript = transcribe(tmp_path / "long.wav", load_cached_model(), "en")
    assert transcript.compute_type == "int8"
    assert len(transcript.segments) > calibration.CALIBRATION_BATCH_CLIPS
    assert {hypothesis.text for _, hypothesis in transcript.segments} == {REFERENCE_TEXT + "s"}


def test_short_files_of_one_command_calibrate_together(
    add_variants, run_cli, short_minimum_duration, tmp_path
):
    add_variants(int8=REFERENCE_TEXT)
    paths = [tmp_path / f"{index}.flac" for index in range(3)]
    for path in paths:
        path.write_bytes(EXAMPLE_AUDIO_PATH.read_bytes())
    options = ("--model", "fake", "--format", "json")

    assert json.loads(run_cli("transcribe", paths[0], *options).stdout)["compute_type"] == "float32"
    assert "not calibrated" in run_cli("models").stdout
    output = run_cli("transcribe", *paths, *options).stdout
    assert [json.loads(line)["compute_type"] for line in output.splitlines()] == 3 * ["int8"]
    assert "int8" in run_cli("models").stdout


def test_crash_during_calibration_selects_next_type(add_variants, load_cached_model):
    _, int8, _ = add_variants(int8=REFERENCE_TEXT, bf16=REFERENCE_TEXT)
    int8.before_batch = raise_kernel_error
    assert resolve_config(load_cached_model()) == BF16
    assert resolve_config(load_cached_model(), SHORT_RUN) == BF16
    int8.before_batch = lambda: None
    assert resolve_config(load_cached_model()) == INT8


def test_crash_after_calibration_discards_it(add_variants, load_cached_model, get_summaries):
    _, int8 = add_variants(int8=REFERENCE_TEXT)
    model = load_cached_model()
    config = resolve_config(model)
    int8.before_batch = raise_kernel_error
    with pytest.raises(ModelError, match=r"no such kernel.*int8"):
        model.transcribe([CLIP], config, "en")
    assert get_summaries() == {}
    assert model.transcribe([CLIP], resolve_config(model), "en")[0].text == REFERENCE_TEXT
    assert get_summaries() == {"en": "float32"}


def test_failed_conversion_selects_float32(add_variants, load_cached_model):
    reference, _ = add_variants(int8=REFERENCE_TEXT)
    assert resolve_config(load_cached_model()) == INT8
    reference.create_variant = lambda _: raise_kernel_error()
    assert resolve_config(load_cached_model()) == FLOAT32_CONFIG


def test_changed_weights_need_new_calibration(add_variants, load_cached_model, get_summaries, data_directory):
    add_variants(int8=REFERENCE_TEXT)
    resolve_config(load_cached_model())
    (data_directory / "fake/other.safetensors").touch()
    assert get_summaries() == {}
    (data_directory / "fake/other.safetensors").unlink()
    assert get_summaries() == {"en": "int8"}


def test_damaged_calibration_file_is_replaced(add_variants, load_cached_model, settings):
    add_variants(int8=REFERENCE_TEXT)
    resolve_config(load_cached_model())
    (path,) = settings.data_directory.calibration_directory.iterdir()
    path.write_text("{")
    assert resolve_config(load_cached_model(), SHORT_RUN) == FLOAT32_CONFIG
    assert resolve_config(load_cached_model()) == INT8


def test_released_calibration_file_is_used(add_fake_model, load_cached_model, get_summaries, settings):
    subsampled = InferenceConfig(ComputeType.INT8, subsample_padding=True)
    add_fake_model(variants={subsampled: FakeRecognizer("text")})
    label = "int8, thin padding"
    stored = {"en": {"tallies": {label: [2100.4, 1]}, "seconds": 9000, "path": label, "settled": True}}
    directory = settings.data_directory.calibration_directory
    directory.mkdir()
    calibration_key = compute_calibration_key(settings.home / "fake")
    (directory / f"{calibration_key}.json").write_text(json.dumps(stored))
    assert resolve_config(load_cached_model(), []) == subsampled
    assert get_summaries() == {"en": "int8, subsampled padding"}


def test_model_without_cache_neither_reads_nor_writes_one(add_variants, load_cached_model, get_summaries):
    add_variants(int8=REFERENCE_TEXT)
    model = load_model("fake")
    assert resolve_config(model) == resolve_config(model, SHORT_RUN) == INT8
    assert get_summaries() == {}
    resolve_config(load_cached_model())
    assert resolve_config(load_model("fake"), SHORT_RUN) == FLOAT32_CONFIG


def test_cache_creates_private_data_directory(settings):
    CalibrationCache(settings.data_directory).write_state("key", "en", CalibrationState())
    assert settings.home.stat().st_mode & 0o077 == 0
