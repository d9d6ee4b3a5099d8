from contextvars import ContextVar

import numpy as np
import pytest
import soundfile

from annotate.jobs.file_transcription import transcribe_file
from annotate.jobs.transcription import MAX_LOCAL_BATCH_CLIPS
from annotate.jobs.zero_gpu import ZeroGpuModel, transcribe_batches
from annotate.services import ProcessServices
from annotate.workspace import WorkspaceLimits
from earmark.errors import EarmarkError
from earmark.inference.model import AsrModel, DeviceUnavailableError, load_model
from earmark.transcript import ComputeType
from earmark.transcription import transcribe
from storage.glossary_store import GlossaryStore
from tests.support.factories import write_speech
from tests.support.mocks.fake_recognizer import FakeRecognizer

DEFAULT_LIMITS = WorkspaceLimits()


@pytest.fixture
def services(settings):
    return ProcessServices(settings)


@pytest.fixture
def audio_path(tmp_path):
    return write_speech(tmp_path / "speech.wav")


def create_zero_gpu_models(services, recognizer, before_call=lambda: None):
    model = AsrModel.from_recognizer(services.catalog.resolve_model("fake"), recognizer)

    def call_gpu(batches_by_model):
        before_call()
        return {"fake": transcribe_batches(model, batches_by_model["fake"])}

    return {"fake": ZeroGpuModel(model, call_gpu)}


def test_file_transcription_matches_library_and_stores_nothing(
    services, add_fake_model, audio_path, data_directory
):
    add_fake_model()
    paths_before = set(data_directory.rglob("*"))
    transcript = transcribe_file(services, audio_path, "fake", "en", limits=DEFAULT_LIMITS)
    assert set(data_directory.rglob("*")) == paths_before
    assert len(transcript.segments) == 3
    assert transcript.compute_type == ComputeType.FLOAT32
    expected = transcribe(audio_path, load_model("fake", catalog=services.catalog), "en")
    assert vars(transcript) == vars(expected) | {"sample_count": soundfile.info(audio_path).frames}


def test_file_transcription_applies_glossary_only_if_given(services, settings, add_fake_model, audio_path):
    add_fake_model(text="tashkent")
    glossary_store = GlossaryStore(settings.data_directory)
    glossary_store.update_terms("en", add=["Tashkent"])
    arguments = (services, audio_path, "fake", "en")
    assert (
        "Tashkent" in transcribe_file(*arguments, limits=DEFAULT_LIMITS, glossary_store=glossary_store).text
    )
    assert "Tashkent" not in transcribe_file(*arguments, limits=DEFAULT_LIMITS).text


def test_file_transcription_enforces_duration_limit_and_releases_locks(services, add_fake_model, audio_path):
    recognizer = add_fake_model()
    with pytest.raises(EarmarkError, match=r"speech\.wav: Sorry, the demo takes up to 0\.05 minutes"):
        transcribe_file(services, audio_path, "fake", "en", limits=WorkspaceLimits(48_000))
    assert recognizer.clip_lengths == []
    assert services.scheduler.active_jobs == {}
    assert transcribe_file(services, audio_path, "fake", "en", limits=DEFAULT_LIMITS).text


def test_file_transcription_of_silence_is_empty(services, add_fake_model, tmp_path):
    add_fake_model()
    soundfile.write(tmp_path / "silence.wav", np.zeros(16_000), 16_000)
    assert (
        transcribe_file(services, tmp_path / "silence.wav", "fake", None, limits=DEFAULT_LIMITS).segments
        == []
    )


def test_file_transcription_raises_model_error(services, add_fake_model, audio_path):
    add_fake_model(before_batch=lambda: [][0])
    with pytest.raises(EarmarkError, match="fake failed while running"):
        transcribe_file(services, audio_path, "fake", "en", limits=DEFAULT_LIMITS)


def test_zero_gpu_model_runs_one_batch_in_request_context(services, add_fake_model, audio_path):
    add_fake_model(text="cpu")
    request_variable = ContextVar("request")
    request_variable.set("visitor")
    observed_requests = []
    recognizer = FakeRecognizer("gpu", before_batch=lambda: observed_requests.append(request_variable.get()))
    models = create_zero_gpu_models(services, recognizer)

    transcript = transcribe_file(
        services, audio_path, "fake", "en", limits=DEFAULT_LIMITS, zero_gpu_models=models
    )

    assert transcript.text == "gpu gpu gpu"
    assert observed_requests == ["visitor"]
    assert services.model_cache.list_loaded_models() == []


def test_exhausted_gpu_quota_falls_back_to_cpu_with_warning(services, add_fake_model, audio_path):
    def reject_call():
        raise DeviceUnavailableError("The quota is exhausted.")

    cpu_recognizer = add_fake_model(text="cpu")
    models = create_zero_gpu_models(services, FakeRecognizer("gpu"), reject_call)

    transcript = transcribe_file(
        services, audio_path, "fake", "en", limits=DEFAULT_LIMITS, zero_gpu_models=models
    )

    assert transcript.text == "cpu cpu cpu"
    assert transcript.warnings == ("fake continues without the GPU: The quota is exhausted.",)
    assert cpu_recognizer.clip_lengths == [segment.span.sample_count for segment in transcript.segments]


def test_gpu_takes_larger_batches_with_same_result(services, add_fake_model, tmp_path):
    audio_path = write_speech(tmp_path / "long.wav", repeat_count=9)
    add_fake_model()
    recognizer = add_fake_model("gpu", device="cuda")
    expected = transcribe_file(services, audio_path, "fake", "en", limits=DEFAULT_LIMITS)
    assert transcribe_file(services, audio_path, "gpu", "en", limits=DEFAULT_LIMITS) == expected
    assert len(recognizer.last_clips) > MAX_LOCAL_BATCH_CLIPS
