"""Remote runs, with the real Hub client and a mock Hub. A browser test trains one to the end."""

import json
import threading
import tomllib
from dataclasses import replace
from zipfile import ZipFile

import pytest
from huggingface_hub import constants

from annotate.corpus.recordings import delete_recordings
from annotate.training import runs
from annotate.training.remote import supervisor
from annotate.training.remote.job_input import prepare_job_input
from annotate.training.remote.submission import JobBudget, get_remote_quote, start_remote_run
from annotate.training.run_records import find_remote_job
from annotate.training.run_status import list_runs
from annotate.training.run_usage import AffectedRun, list_affected_runs
from earmark.checkpoints.catalog import Catalog
from earmark.errors import EarmarkError
from earmark.settings import DataDirectory
from earmark.utils.hub_token import delete_saved_token, save_token
from earmark.utils.job_layout import JobSettings
from storage.tables import RemoteJob
from tests.support.factories import import_files, list_segments, write_clip_dataset
from tests.support.mocks.fake_jobs import ACCOUNT, OTHER_ACCOUNT_TOKEN, FakeJobsHub
from tests.support.mocks.fake_space import SPACE_TOKEN
from tests.support.polling import wait_until
from tests.support.server import REPOSITORY_ROOT

BUDGET = JobBudget(ACCOUNT, "l4x1", timeout_minutes=30, max_cost_micro_usd=30 * 13_333)
JOB_TIMEOUT_SECONDS = 180


def stop_supervisors(workspace):
    workspace.services.shutdown_event.set()
    for thread in threading.enumerate():
        if thread.name.startswith("remote-run-"):
            thread.join()
    workspace.services.shutdown_event.clear()


@pytest.fixture
def hub(workspace, add_fake_model, tmp_path, monkeypatch):
    """Return a mock Hub, for a workspace that has a saved token and reviewed clips."""
    add_fake_model()
    manifest_path = write_clip_dataset(tmp_path / "clips", ["one", "two"], language="en", split="train")
    assert not import_files(workspace, manifest_path, reviewed=True).failures
    save_token(workspace.paths, SPACE_TOKEN)
    with FakeJobsHub(tmp_path / "hub") as hub:
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        monkeypatch.setenv("HF_XET_CACHE", str(hub.directory / "xet"))
        monkeypatch.setattr(supervisor, "compute_poll_interval", lambda _: 0.05)
        monkeypatch.setattr(supervisor, "STOP_CHECK_INTERVAL_SECONDS", 0.05)
        yield hub
        stop_supervisors(workspace)


def submit_run(workspace, base_model="fake"):
    name = start_remote_run(workspace, "en", base_model, BUDGET)
    wait_until(lambda: find_remote_job(workspace, name).job_id)
    return name


def wait_for_cleanup(workspace, hub):
    """Return the run's final status, and check that no Job, upload or export remains."""
    wait_until(lambda: list_runs(workspace)[0].remote_job.stage == "closed", JOB_TIMEOUT_SECONDS)
    assert hub.run_buckets == {}
    assert not any(job.status["stage"] in ("SCHEDULING", "RUNNING") for job in hub.jobs)
    assert not any(workspace.directory.glob("runs/*"))
    return list_runs(workspace)[0]


def wait_for_retry_error(workspace):
    return wait_until(lambda: list_runs(workspace)[0].remote_job.last_error)


def test_quote_lists_single_gpus_by_price(workspace, hub):
    quote = get_remote_quote(workspace)
    assert [option.flavor for option in quote.gpu_options] == ["t4-small", "l4x1", "a100-large"]
    assert (quote.account, quote.default_flavor) == (ACCOUNT, "l4x1")


def test_missing_token_points_to_models_page(workspace, hub, monkeypatch):
    delete_saved_token(workspace.paths)
    monkeypatch.setattr("huggingface_hub.get_token", lambda: None)
    with pytest.raises(EarmarkError, match=r"no Hugging Face token\. On the Models page"):
        get_remote_quote(workspace)


@pytest.mark.parametrize(
    ("changes", "expected_error"),
    [
        ({"timeout_minutes": 60}, r"can now cost \$0.80, which is more than the confirmed \$0.40"),
        ({"timeout_minutes": 0}, "from 20 to 1440 minutes, not 0"),
        ({"flavor": "l4x4"}, "l4x4 is not available"),
        ({"account": "other"}, "belongs to owner, not other"),
    ],
)
def test_unconfirmed_budget_starts_nothing(workspace, hub, changes, expected_error):
    with pytest.raises(EarmarkError, match=expected_error):
        start_remote_run(workspace, "en", "fake", replace(BUDGET, **changes))
    assert list_runs(workspace) == []


def test_job_is_private_limited_unique_and_cancellable(workspace, hub):
    name = submit_run(workspace)
    (job,) = hub.jobs
    assert (job.spec["flavor"], job.spec["timeoutSeconds"]) == ("l4x1", 1800)
    assert job.spec["secrets"] == {"HF_TOKEN": SPACE_TOKEN}
    assert SPACE_TOKEN not in json.dumps(job.spec | {"secrets": None})
    assert [hub.repository_privacy[bucket] for bucket in hub.run_buckets] == [True]
    with pytest.raises(EarmarkError, match="already training"):
        start_remote_run(workspace, "en", "fake", BUDGET)

    runs.cancel_run(workspace, name)

    assert wait_for_cleanup(workspace, hub).state == "cancelled"
    with pytest.raises(EarmarkError, match="keeps no checkpoint"):
        runs.resume_run(workspace, name)


def test_archive_has_running_source_and_base_model_but_no_token(workspace, hub, tmp_path):
    base_spec = replace(workspace.catalog.resolve_model("fake"), name='a "quoted" nàme', license="MIT")
    settings = JobSettings(bucket_name="a/b", base_model=base_spec.name, training_minutes=1)
    uploads = prepare_job_input(tmp_path / "job.zip", tmp_path / "clips", base_spec, settings)
    with ZipFile(tmp_path / "job.zip") as archive:
        assert archive.read("finetune/remote.py") == (REPOSITORY_ROOT / "finetune/remote.py").read_bytes()
        assert not any(SPACE_TOKEN.encode() in archive.read(name) for name in archive.namelist())
        assert "+" not in archive.read("requirements.txt").decode()
        archive.extract("catalogue.toml", tmp_path / "job")
        assert tomllib.loads(archive.read("catalogue.toml").decode())[base_spec.name]["source"] == "base/fake"
    job_spec = Catalog(DataDirectory(tmp_path / "job")).resolve_model(base_spec.name)
    assert replace(job_spec, source=base_spec.source) == base_spec
    assert any(bucket_path.startswith("input/base/fake/") for _, bucket_path in uploads)


@pytest.mark.parametrize(
    ("stage", "message", "expected_error"),
    [
        ("ERROR", "Job timeout", "reached its time limit of 30 minutes"),
        ("ERROR", "Job failed with exit code: 137. Reason: OOMKilled", "ran out of memory"),
        ("ERROR", "Job failed with exit code: 1", "exit code: 1. Its log ends with: No solution found"),
        ("CANCELED", None, "cancelled on Hugging Face"),
    ],
)
def test_ended_job_gives_its_cause(workspace, hub, stage, message, expected_error):
    submit_run(workspace)
    hub.jobs[0].log_path.write_text("Resolving\nNo solution found\n")
    hub.jobs[0].finish_with_stage(stage, message)
    assert expected_error in wait_for_cleanup(workspace, hub).error


def test_deleted_job_fails_run(workspace, hub):
    submit_run(workspace)
    hub.jobs.clear()
    assert "deleted on Hugging Face" in wait_for_cleanup(workspace, hub).error


@pytest.mark.training
def test_training_error_in_job_is_reported(workspace, hub):
    submit_run(workspace, "nobody/missing")
    hub.jobs[0].start_process()
    error = wait_for_cleanup(workspace, hub).error
    assert "nobody/missing" in error
    assert "exit code" not in error


@pytest.mark.training
def test_job_with_unusable_gpu_does_not_train_on_cpu(workspace, hub):
    import torch

    if torch.cuda.is_available():
        pytest.skip("This machine's GPU is usable")
    hub.add_program("nvidia-smi", "true")
    submit_run(workspace)
    hub.jobs[0].start_process()
    assert "PyTorch cannot use the Job's GPU" in wait_for_cleanup(workspace, hub).error


@pytest.mark.parametrize(
    ("pattern", "status", "expected_error"),
    [
        ("POST /api/jobs", 402, "did not start the Job: Refused. Add credit"),
        ("/api/jobs", 403, "did not start the Job: Refused. On the Models page"),
        ("/batch", 403, "did not store the export: Refused"),
    ],
)
def test_refusal_gives_hub_reason_and_leaves_no_upload(workspace, hub, pattern, status, expected_error):
    hub.rejections[pattern] = (status, "Refused")
    start_remote_run(workspace, "en", "fake", BUDGET)
    assert expected_error in wait_for_cleanup(workspace, hub).error


def test_token_that_cannot_create_bucket_leaves_nothing_to_retry(workspace, hub):
    hub.rejections["buckets/"] = (403, "Refused")
    start_remote_run(workspace, "en", "fake", BUDGET)
    assert "did not create a private bucket: Refused" in wait_for_cleanup(workspace, hub).error


def test_job_whose_submission_response_was_lost_is_cancelled(workspace, hub):
    hub.loses_submission_response = True
    start_remote_run(workspace, "en", "fake", BUDGET)
    assert wait_for_cleanup(workspace, hub).state == "failed"
    assert [job.status["stage"] for job in hub.jobs] == ["CANCELED"]


def test_restart_before_job_id_is_stored_submits_no_second_job(workspace, hub):
    name = submit_run(workspace)
    stop_supervisors(workspace)
    with workspace.database.write() as session:
        job = session.get_one(RemoteJob, name)
        job.job_id, job.stage = None, "uploading"

    supervisor.resume_remote_runs(workspace)

    job_id = wait_until(lambda: find_remote_job(workspace, name).job_id)
    assert [job.id for job in hub.jobs] == [job_id]


def test_outage_and_other_account_are_shown_and_retried(workspace, hub):
    submit_run(workspace)
    hub.rejections["."] = (503, "Maintenance")
    assert "Maintenance" in wait_for_retry_error(workspace)
    hub.rejections.clear()
    wait_until(lambda: not list_runs(workspace)[0].remote_job.last_error)
    save_token(workspace.paths, OTHER_ACCOUNT_TOKEN)
    assert "needs a token of owner" in wait_for_retry_error(workspace)
    assert list_runs(workspace)[0].state == "running"


def test_discarded_run_is_cleaned_up_after_outage_and_restart(workspace, hub):
    name = submit_run(workspace)
    hub.rejections["DELETE"] = (503, "Maintenance")
    runs.discard_run(workspace, name)
    wait_until(lambda: find_remote_job(workspace, name).last_error)
    stop_supervisors(workspace)
    assert hub.jobs[0].status["stage"] == "CANCELED"
    hub.rejections.clear()

    supervisor.resume_remote_runs(workspace)

    wait_until(lambda: find_remote_job(workspace, name) is None)
    assert hub.run_buckets == {}


def test_deleting_recording_warns_and_deletes_upload_without_local_export(workspace, hub):
    name = submit_run(workspace)
    for clip_path in workspace.runs_directory.rglob("*.flac"):  # as after the restart of a Space
        clip_path.unlink()
    recording_id = list_segments(workspace)[0].recording_id
    assert list_affected_runs(workspace, [recording_id]) == [AffectedRun(name, is_running=True)]

    delete_recordings(workspace, [recording_id])

    assert "A recording that it used was deleted" in wait_for_cleanup(workspace, hub).error
