import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from annotate.corpus.recordings import delete_recordings, update_recording
from annotate.jobs import registry
from annotate.jobs.draft_requests import draft_recording, draft_waiting_segments
from annotate.jobs.handlers.import_job import ImportJobSpec
from annotate.jobs.progress import JobStage, ModelStage
from annotate.jobs.repository import cancel_job, create_job, get_job_status, list_import_jobs
from annotate.jobs.runner import resume_jobs, run_job, start_job
from annotate.jobs.specs import JobSpec
from annotate.workspace import Workspace
from earmark.errors import EarmarkError
from storage.tables import JobState, SegmentStatus
from tests.support.factories import (
    import_files,
    lease_segments,
    list_segments,
    submit_review,
    write_clip_dataset,
    write_speech,
)
from tests.support.polling import wait_until
from tests.unit.annotate.jobs.helpers import create_transcribe_job, interrupt_after_first_batch

# The job gets the decoding lock only after the interpreter has begun to shut down its thread pools.
EXIT_DURING_JOB_SCRIPT = """
import sys, time
from annotate.jobs.handlers.import_job import ImportJobSpec
from annotate.jobs.progress import JobStage, ModelStage
from annotate.jobs.repository import create_job
from annotate.jobs.runner import start_job
from annotate.workspace import Workspace
from earmark.settings import Settings

workspace = Workspace(Settings())
scheduler = workspace.services.scheduler
scheduler.decoding_lock.acquire("other job", 0)
job_id = create_job(workspace, ImportJobSpec(paths=sys.argv[1:], language="und", uploaded=True))
start_job(workspace, job_id)
while not scheduler.get_queue_position(job_id):
    time.sleep(0.01)
scheduler.submit_background_task(lambda: time.sleep(0.2))
scheduler.submit_background_task(lambda: scheduler.release_locks("other job"))
scheduler.submit_background_task(lambda: time.sleep(0.5))
"""


@pytest.fixture
def short_timeouts(monkeypatch):
    monkeypatch.setattr("storage.database.BUSY_TIMEOUT_SECONDS", 0.05)
    monkeypatch.setattr("annotate.jobs.runner.RETRY_INTERVAL_SECONDS", 0.05)


@pytest.fixture
def cancelled_job_id(workspace, add_fake_model, tmp_path, monkeypatch):
    """Run an import of 18 segments that is cancelled during its first batch, which has one segment."""
    monkeypatch.setattr("annotate.jobs.context.CANCELLATION_POLL_INTERVAL_SECONDS", 0)
    spec = ImportJobSpec(paths=[str(write_speech(tmp_path / "a.wav", 6))], models=["fake"])
    add_fake_model(before_batch=lambda: cancel_job(workspace, job_id))
    job_id = create_job(workspace, spec)
    run_job(workspace, job_id)
    return job_id


def test_interpreter_exit_leaves_upload_resumable(workspace, tmp_path):
    audio_path = write_speech(tmp_path / "a.wav")
    subprocess.run([sys.executable, "-c", EXIT_DURING_JOB_SCRIPT, audio_path], check=True, timeout=60)
    (thread,) = resume_jobs(workspace)
    thread.join()
    assert len(list_segments(workspace)) == 3


def test_resumed_job_repeats_no_inference(workspace, settings, add_fake_model, tmp_path):
    recognizer = add_fake_model()
    interrupt_after_first_batch(recognizer)
    spec = ImportJobSpec(paths=[str(write_speech(tmp_path / "a.wav", 6))], models=["fake"], uploaded=True)
    with pytest.raises(KeyboardInterrupt):
        run_job(workspace, create_job(workspace, spec))
    assert 0 < len(recognizer.clip_lengths) < 18

    (thread,) = resume_jobs(Workspace(settings))
    thread.join()

    assert len(recognizer.clip_lengths) == 18
    assert {segment.status for segment in list_segments(workspace)} == {SegmentStatus.UNREVIEWED}
    (status,) = list_import_jobs(workspace)
    assert status.state == JobState.DONE
    assert status.added_segment_count == 18
    assert not any(workspace.inbox_directory.iterdir())


def test_cancelled_job_segments_can_be_reviewed_without_drafts(workspace, cancelled_job_id):
    assert get_job_status(workspace, cancelled_job_id).state == JobState.CANCELLED
    assert lease_segments(workspace).awaiting_draft_count == 17
    draft_waiting_segments(workspace, "en", None)
    assert lease_segments(workspace).remaining_count == 18


def test_cancelled_job_segments_can_be_drafted_by_another_model(workspace, add_fake_model, cancelled_job_id):
    add_fake_model("other", "other text")
    draft_waiting_segments(workspace, "en", "other")
    wait_until(lambda: not workspace.services.scheduler.active_jobs)
    assert [segment.text for segment in list_segments(workspace)[1:]] == 17 * ["other text"]


def test_recording_is_drafted_after_its_language_is_set(workspace, add_fake_model, tmp_path):
    add_fake_model(text="drafted", languages=["xx"])
    import_files(workspace, write_speech(tmp_path / "a.wav"))
    recording_id = list_segments(workspace)[0].recording_id
    update_recording(workspace, recording_id, "xx", None)
    draft_recording(workspace, recording_id)
    wait_until(lambda: not workspace.services.scheduler.active_jobs)
    assert [segment.text for segment in list_segments(workspace)] == 3 * ["drafted"]


def test_deleting_one_recording_does_not_stop_drafting_of_others(workspace, add_fake_model, tmp_path):
    def delete_second_recording():
        recognizer.before_batch = lambda: None
        delete_recordings(workspace, [2])

    recognizer = add_fake_model(before_batch=delete_second_recording)
    paths = [write_speech(tmp_path / f"{seed}.wav", 3, seed) for seed in range(3)]
    assert import_files(workspace, *paths, models=["fake"]).failures == []
    assert [segment.status for segment in list_segments(workspace)] == 18 * [SegmentStatus.UNREVIEWED]


def test_job_stops_when_deleted_with_its_recording(workspace, add_fake_model, tmp_path):
    def delete_only_recording():
        recognizer.before_batch = lambda: None
        delete_recordings(workspace, [1])

    recognizer = add_fake_model(before_batch=delete_only_recording)
    thread = start_job(workspace, create_transcribe_job(workspace, write_speech(tmp_path / "a.wav")))
    thread.join(20)
    assert not thread.is_alive()
    assert not any(workspace.inbox_directory.iterdir())


def test_job_reports_locked_database_and_then_continues(short_timeouts, workspace, add_fake_model, tmp_path):
    add_fake_model()
    job_id = create_transcribe_job(workspace, write_speech(tmp_path / "a.wav"))
    with closing(sqlite3.connect(workspace.database.path)) as other_connection:
        other_connection.execute("BEGIN IMMEDIATE")
        thread = start_job(workspace, job_id)
        assert "database is locked" in wait_until(lambda: get_job_status(workspace, job_id).blocking_error)
    thread.join()
    status = get_job_status(workspace, job_id)
    assert status.state == JobState.DONE
    assert status.blocking_error is None


def test_submission_reports_full_disk_and_succeeds_afterward(workspace, tmp_path):
    import_files(workspace, write_clip_dataset(tmp_path / "clips", ["draft"], language="en"))

    def set_max_page_count(page_count):
        workspace.database.engine.dispose()  # the limit is per connection, so the pool must hold only one
        with workspace.database.engine.connect() as connection:
            connection.exec_driver_sql(f"PRAGMA max_page_count = {page_count}")

    set_max_page_count(1)
    with pytest.raises(EarmarkError, match="disk is full"):
        submit_review(workspace, 1, 50_000 * "long ")
    set_max_page_count(10**6)
    submit_review(workspace, 1, 50_000 * "long ")
    assert list_segments(workspace)[0].status == SegmentStatus.CORRECTED


class GreetingJobSpec(JobSpec):
    type_name = "greeting"

    recipient: str


def test_registered_job_type_runs_and_is_listed(workspace, monkeypatch):
    def run_greeting_job(_workspace, context, spec):
        context.progress.warnings.append(f"Hello, {spec.recipient}.")

    job_type = registry.JobType(GreetingJobSpec, run_greeting_job)
    monkeypatch.setattr(registry, "JOB_TYPES", [*registry.JOB_TYPES, job_type])
    status = run_job(workspace, create_job(workspace, GreetingJobSpec(recipient="world")))
    assert status.state == JobState.DONE
    assert status.warnings == ["Hello, world."]
    assert list_import_jobs(workspace) == [status]


def test_unknown_job_type_fails_with_its_name(workspace):
    status = run_job(workspace, create_job(workspace, GreetingJobSpec(recipient="world")))
    assert status.state == JobState.FAILED
    assert "'greeting' is unknown" in status.errors[0]


def test_handler_bug_is_logged_and_fails_job(workspace, monkeypatch, caplog):
    job_type = registry.JobType(GreetingJobSpec, lambda *_: 1 / 0)
    monkeypatch.setattr(registry, "JOB_TYPES", [job_type])
    status = run_job(workspace, create_job(workspace, GreetingJobSpec(recipient="world")))
    assert status.state == JobState.FAILED
    assert status.errors == ["division by zero"]
    assert "ZeroDivisionError" in caplog.text


def test_stage_changes_are_saved_despite_rate_limit(workspace, add_fake_model, tmp_path, monkeypatch):
    monkeypatch.setattr("annotate.jobs.progress.MIN_SAVE_INTERVAL_SECONDS", 3600)
    add_fake_model()
    job_id = create_transcribe_job(workspace, write_speech(tmp_path / "a.wav"))
    statuses = []
    run_job(workspace, job_id, statuses.append)
    assert any(status.stage == JobStage.TRANSCRIBING and not status.models for status in statuses)
    assert any(model.stage == ModelStage.LOADING for status in statuses for model in status.models.values())
