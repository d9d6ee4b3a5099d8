"""A job uses one compute type per model and language, and records it."""

import shutil

import pytest

from annotate.jobs.repository import cancel_job
from annotate.jobs.results import create_rerun_job, get_model_transcript
from annotate.jobs.runner import run_job
from annotate.workspace import Workspace
from earmark.models.base import InferenceConfig
from earmark.transcript import ComputeType
from tests.support.factories import list_segments, write_speech
from tests.support.mocks.fake_recognizer import FakeRecognizer
from tests.unit.annotate.jobs.helpers import create_transcribe_job, interrupt_after_first_batch

INT8_CONFIG = InferenceConfig(ComputeType.INT8)
TEXT = " ".join(100 * ["word"])  # long, so that calibration needs few clips
# A draft's confidence identifies the variant that produced it.
FLOAT32_CONFIDENCE = 0.9
INT8_CONFIDENCE = 0.85


@pytest.fixture
def float32_recognizer(add_fake_model):
    variants = {INT8_CONFIG: FakeRecognizer(TEXT, INT8_CONFIDENCE)}
    return add_fake_model(text=TEXT, confidence=FLOAT32_CONFIDENCE, variants=variants)


@pytest.fixture
def job_id(workspace, float32_recognizer, tmp_path):
    return create_transcribe_job(workspace, write_speech(tmp_path / "a.wav", 3))


def enable_calibration(monkeypatch):
    monkeypatch.setattr("earmark.inference.calibration.MIN_CALIBRATION_SAMPLES", 0)


def list_confidences(workspace):
    return [segment.drafts[0].words[0].confidence for segment in list_segments(workspace)]


def interrupt_int8_job(workspace, job_id, float32_recognizer):
    """Interrupt the job after its first stored draft."""

    def interrupt_once():
        if list_segments(workspace)[0].drafts:
            int8_recognizer.before_batch = lambda: None
            raise KeyboardInterrupt

    int8_recognizer = float32_recognizer.variants[INT8_CONFIG]
    int8_recognizer.before_batch = interrupt_once
    with pytest.raises(KeyboardInterrupt):
        run_job(workspace, job_id)


def test_long_job_calibrates_before_its_first_draft(workspace, job_id, monkeypatch):
    enable_calibration(monkeypatch)
    status = run_job(workspace, job_id)
    assert status.models["fake"].inference_configs == {"en": INT8_CONFIG}
    assert list_confidences(workspace) == 9 * [INT8_CONFIDENCE]
    assert get_model_transcript(workspace, job_id, "fake").compute_type == ComputeType.INT8


@pytest.mark.parametrize("is_rerun", [False, True])
def test_continued_job_keeps_float32_when_int8_would_pass(
    workspace, settings, job_id, float32_recognizer, monkeypatch, is_rerun
):
    interrupt_after_first_batch(float32_recognizer)
    with pytest.raises(KeyboardInterrupt):
        run_job(workspace, job_id)
    if is_rerun:
        cancel_job(workspace, job_id)
        job_id = create_rerun_job(workspace, job_id, ["fake"])

    enable_calibration(monkeypatch)
    status = run_job(Workspace(settings), job_id)

    assert status.models["fake"].inference_configs["en"].compute_type == ComputeType.FLOAT32
    assert list_confidences(workspace) == 9 * [FLOAT32_CONFIDENCE]


def test_resumed_job_keeps_int8_without_stored_calibration(workspace, settings, job_id, float32_recognizer):
    with pytest.MonkeyPatch.context() as monkeypatch:
        enable_calibration(monkeypatch)
        interrupt_int8_job(workspace, job_id, float32_recognizer)
    shutil.rmtree(workspace.paths.calibration_directory)

    run_job(Workspace(settings), job_id)

    assert list_confidences(workspace) == 9 * [INT8_CONFIDENCE]


def test_resumed_job_warns_if_its_compute_type_is_unavailable(
    workspace, settings, job_id, float32_recognizer, monkeypatch
):
    enable_calibration(monkeypatch)
    interrupt_int8_job(workspace, job_id, float32_recognizer)
    float32_recognizer.variants.clear()

    status = run_job(Workspace(settings), job_id)

    assert status.failures == []
    (warning,) = status.warnings
    assert "started this job in int8" in warning
    assert list_confidences(workspace) == [INT8_CONFIDENCE] + 8 * [FLOAT32_CONFIDENCE]
