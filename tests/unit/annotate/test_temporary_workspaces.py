from dataclasses import replace

from annotate.jobs.runner import run_job
from annotate.temporary_workspaces import TemporaryWorkspaceRegistry
from tests.support.factories import write_speech
from tests.unit.annotate.jobs.helpers import create_transcribe_job


def test_temporary_workspace_enforces_duration_limit(workspace, add_fake_model, tmp_path):
    add_fake_model()
    visitor_workspace = TemporaryWorkspaceRegistry(workspace).open_workspace("a")
    visitor_workspace.limits = replace(visitor_workspace.limits, max_recording_samples=60_000)
    job_id = create_transcribe_job(visitor_workspace, write_speech(tmp_path / "a.wav"))
    assert "the demo takes up to" in run_job(visitor_workspace, job_id).failures[0]


def test_temporary_workspace_is_private_and_deleted_when_idle(workspace, monkeypatch):
    registry = TemporaryWorkspaceRegistry(workspace)
    visitor_workspace = registry.open_workspace("a")
    assert visitor_workspace.services is workspace.services
    registry.close_idle_workspaces()
    assert registry.get_workspace("a") is visitor_workspace
    assert registry.get_workspace("b") is not visitor_workspace

    monkeypatch.setattr("annotate.temporary_workspaces.IDLE_TIMEOUT_MINUTES", 0)
    registry.close_idle_workspaces()

    assert not visitor_workspace.directory.exists()
    assert registry.get_workspace("a") is registry.empty_workspace
