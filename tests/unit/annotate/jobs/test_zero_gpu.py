import pytest

from annotate.jobs.gpu_call_group import GpuCallGroup
from annotate.jobs.handlers.transcribe_job import TranscribeJobSpec
from annotate.jobs.repository import cancel_job, create_job, get_job_status
from annotate.jobs.runner import run_job, start_job
from annotate.jobs.zero_gpu import ZeroGpuModel, transcribe_batches
from earmark.inference.model import AsrModel, DeviceUnavailableError
from earmark.transcript import Hypothesis, Word
from tests.support.factories import list_segments, write_speech
from tests.support.mocks.fake_recognizer import FakeRecognizer


@pytest.mark.parametrize(("max_call_samples", "expected_call_count"), [(10**9, 1), (1, 2)])
def test_one_call_serves_all_models_and_batches_up_to_its_limit(
    max_call_samples, expected_call_count, workspace, add_fake_model, tmp_path, monkeypatch
):
    monkeypatch.setattr("annotate.jobs.transcription.MAX_CALL_SAMPLES", max_call_samples)
    recognizers = {
        "fake": FakeRecognizer("first"),
        "fake-broken": FakeRecognizer("", before_batch=lambda: [][0]),
        "fake-second": FakeRecognizer("second"),
    }
    calls = []

    def call_gpu(batches_by_model):
        calls.append(batches_by_model)
        return {
            name: transcribe_batches(models[name].model, batches)
            for name, batches in batches_by_model.items()
        }

    for name in recognizers:
        add_fake_model(name=name)
    models = {
        name: ZeroGpuModel(
            AsrModel.from_recognizer(workspace.catalog.resolve_model(name), recognizer), call_gpu
        )
        for name, recognizer in recognizers.items()
    }
    audio_path = write_speech(tmp_path / "speech.wav", repeat_count=11)  # 33 clips, which is two batches
    job_id = create_job(
        workspace, TranscribeJobSpec(paths=[str(audio_path)], models=list(models), language="en")
    )
    run_job(workspace, job_id, zero_gpu_models=models)

    assert len(calls) == expected_call_count
    assert sum(len(call["fake"]) for call in calls) == 2
    draft_texts = {tuple(draft.text for draft in segment.drafts) for segment in list_segments(workspace)}
    assert draft_texts == {("first", "second")}


class LengthRecognizer(FakeRecognizer):
    def transcribe(self, clips, language, glossary=None):
        return [Hypothesis((Word(str(len(clip)), 0, len(clip), 1),)) for clip in clips]


@pytest.mark.parametrize(
    ("max_call_samples", "has_quota", "expected_call_count"),
    [(10**9, True, 1), (1, True, 3), (10**9, False, 1)],
)
def test_jobs_of_one_group_share_a_call(
    max_call_samples, has_quota, expected_call_count, workspace, add_fake_model, tmp_path, monkeypatch
):
    monkeypatch.setattr("annotate.jobs.gpu_call_group.MAX_CALL_SAMPLES", max_call_samples)
    recognizer = add_fake_model(text="", recognizer_class=LengthRecognizer)
    model = AsrModel.from_recognizer(workspace.catalog.resolve_model("fake"), recognizer)
    calls = []

    def call_gpu(batches_by_model):
        calls.append(batches_by_model)
        if not has_quota:
            raise DeviceUnavailableError("no quota")
        return {"fake": transcribe_batches(model, batches_by_model["fake"])}

    paths = [
        write_speech(tmp_path / f"{index}.wav", repeat_count=index + 1, seed=index) for index in range(4)
    ]
    paths.append(tmp_path / "broken.wav")
    paths[-1].write_bytes(b"not audio")
    job_ids = [
        create_job(workspace, TranscribeJobSpec(paths=[str(path)], models=["fake"], language="en"))
        for path in paths
    ]
    cancel_job(workspace, job_ids[3])
    models = {"fake": ZeroGpuModel(model, call_gpu)}
    with GpuCallGroup().collect_members() as group:
        threads = [start_job(workspace, job_id, models, group) for job_id in job_ids]
    for thread in threads:
        thread.join(60)

    states = [get_job_status(workspace, job_id).state for job_id in job_ids]
    assert states == ["done", "done", "done", "cancelled", "failed"]
    assert len(calls) == expected_call_count
    segments = list_segments(workspace)
    assert len({segment.recording_id for segment in segments}) == 3
    for segment in segments:
        assert [draft.text for draft in segment.drafts] == [str(segment.end - segment.start)]
