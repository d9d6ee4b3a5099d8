import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from annotate.jobs.file_transcription import transcribe_file
from annotate.jobs.repository import cancel_job, get_job_status
from annotate.jobs.runner import start_job
from annotate.workspace import WorkspaceLimits
from earmark.errors import EarmarkError
from tests.support.factories import write_speech
from tests.support.polling import wait_until
from tests.unit.annotate.jobs.helpers import create_transcribe_job


@pytest.fixture
def batch_permits(add_fake_model):
    """Add a model whose every batch waits for one permit."""
    semaphore = threading.Semaphore(0)
    add_fake_model(before_batch=lambda: semaphore.acquire(timeout=20))
    yield semaphore
    semaphore.release(99)


def test_scheduler_runs_shortest_job_first_and_reports_queue_positions(workspace, batch_permits, tmp_path):
    scheduler = workspace.services.scheduler

    def start_transcribe_job(repeat_count):
        audio_path = write_speech(tmp_path / f"{repeat_count}.wav", repeat_count)
        job_id = create_transcribe_job(workspace, audio_path)
        start_job(workspace, job_id)
        return job_id

    def list_states():
        return [get_job_status(workspace, job_id).state for job_id in (running_id, long_id, short_id)]

    running_id = start_transcribe_job(6)
    wait_until(workspace.services.model_cache.list_loaded_models)
    long_id = start_transcribe_job(5)
    wait_until(lambda: scheduler.inference_lock.get_queue_position(long_id))
    short_id = start_transcribe_job(1)
    wait_until(lambda: scheduler.inference_lock.get_queue_position(short_id))
    assert get_job_status(workspace, long_id).queue_position == 2
    assert get_job_status(workspace, short_id).queue_position == 1

    workspace.limits = WorkspaceLimits(max_active_jobs=3)
    with pytest.raises(EarmarkError, match="Sorry, the queue is full"):
        start_transcribe_job(1)

    batch_permits.release(3)  # the running batch, and the short job's two batches
    wait_until(lambda: short_id not in scheduler.active_jobs)
    assert list_states() == ["running", "running", "done"]

    cancel_job(workspace, long_id)
    batch_permits.release(99)
    wait_until(lambda: not scheduler.active_jobs)
    assert list_states() == ["done", "cancelled", "done"]


def test_file_transcription_shares_queue_with_stored_jobs(workspace, batch_permits, tmp_path):
    scheduler = workspace.services.scheduler
    job_id = create_transcribe_job(workspace, write_speech(tmp_path / "long.wav", 6))
    start_job(workspace, job_id)
    wait_until(workspace.services.model_cache.list_loaded_models)
    arguments = (workspace.services, write_speech(tmp_path / "short.wav"), "fake", "en")
    with pytest.raises(EarmarkError, match="Sorry, the queue is full"):
        transcribe_file(*arguments, limits=WorkspaceLimits(max_active_jobs=1))

    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(transcribe_file, *arguments, limits=workspace.limits)
        wait_until(lambda: any(map(scheduler.inference_lock.get_queue_position, list(scheduler.active_jobs))))
        batch_permits.release(3)  # the running batch, and the short file's two batches
        assert len(future.result(timeout=10).segments) == 3

    assert get_job_status(workspace, job_id).state == "running"
    assert list(scheduler.active_jobs) == [job_id]
