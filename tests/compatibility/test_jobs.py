from collections import Counter

import pytest

from annotate.jobs.repository import list_import_jobs, list_transcribe_jobs, list_unfinished_job_ids
from annotate.jobs.results import get_transcription_results
from annotate.jobs.runner import run_job
from tests.compatibility.released_data import ADAPTED_MODEL, FINETUNED_MODEL, query_database


@pytest.fixture
def transcribe_jobs(workspace):
    return {job.name: job for job in list_transcribe_jobs(workspace)}


def test_import_jobs_keep_states_and_counts(workspace):
    jobs = list_import_jobs(workspace)
    assert Counter(job.state for job in jobs) == {"done": 9, "failed": 1, "cancelled": 1, "running": 4}
    assert [job.added_segment_count for job in jobs[-3:]] == [3, 6, 7]
    (failed_job,) = (job for job in jobs if job.state == "failed")
    assert "broken.wav: This is not an audio or video file" in failed_job.errors[0]


def test_transcribe_jobs_keep_states_and_model_errors(transcribe_jobs):
    assert {name: job.state for name, job in transcribe_jobs.items()} == {
        "compared.flac": "done",
        "unavailable-model.flac": "failed",
        "compared-unfinished.flac": "running",
        "compared-queued.flac": "running",
    }
    (failure,) = transcribe_jobs["unavailable-model.flac"].failures
    assert failure.startswith("owner/missing is not downloaded")


def test_finished_transcription_keeps_results(workspace, transcribe_jobs):
    results = get_transcription_results(workspace, transcribe_jobs["compared.flac"].id)
    (column,) = results.columns
    assert (results.language, results.spans, column.model) == ("en", [(0, 20000)], "tiny-base")
    assert [cell.text for cell in column.cells] == ["vivkxokwiekkuvxkvkvewuwvguokjixjwgkxkhxhaxivxhovg"]
    assert column.progress.speed == pytest.approx(12.56, abs=0.01)


def test_unfinished_jobs_resume(workspace, data_directory, released_files):
    # One import job stores the absolute path of its input, which has moved with the copy.
    statement = """UPDATE jobs SET "order" = replace("order", '/tmp/earmark/', ?)"""
    query_database(data_directory, statement, f"{released_files.as_posix()}/")

    statuses = [run_job(workspace, job_id) for job_id in list_unfinished_job_ids(workspace)]
    assert [(status.state, status.failures) for status in statuses] == 6 * [("done", [])]

    drafts = query_database(
        data_directory,
        "SELECT name, model FROM drafts JOIN segments ON segments.id = segment_id"
        " JOIN recordings ON recordings.id = recording_id WHERE recording_id >= 20 AND model != 'imported'",
    )
    assert set(drafts) >= {
        ("compared-unfinished.flac", ADAPTED_MODEL),
        ("compared-queued.flac", FINETUNED_MODEL),
        ("uploaded-1.flac", ADAPTED_MODEL),
        ("undrafted-1.flac", "tiny-base"),
        ("undrafted-1.flac", ADAPTED_MODEL),
    }
    imported = query_database(
        data_directory,
        "SELECT text, speaker, status FROM segments WHERE id > 20 AND speaker IS NOT NULL ORDER BY id",
    )
    assert imported == [("the hen sat", "speaker-upload", "new"), ("a fox sat", "speaker-path", "corrected")]
