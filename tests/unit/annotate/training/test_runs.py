import shutil
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from annotate.corpus.recordings import delete_recordings
from annotate.training import launchers, runs
from annotate.training.launchers import SubprocessLauncher
from annotate.training.run_status import RunState, list_runs
from annotate.training.run_usage import AffectedRun, list_affected_runs
from earmark.checkpoints.metadata import REPORT_FILE_NAME
from earmark.errors import EarmarkError
from earmark.evaluation.report import ChangedUtterance
from storage.column_types import ProcessIdentity
from storage.tables import TrainingRun
from tests.support.factories import submit_review
from tests.support.polling import wait_until


class ScriptLauncher(SubprocessLauncher):
    """Starts `script` instead of the training program."""

    def __init__(self, script_path):
        self.script = "import time; time.sleep(20)"
        self.commands = []
        self._script_path = script_path

    def launch_command(self, command):
        self._script_path.write_text(self.script)
        process = super().launch_command(replace(command, module=self._script_path.stem))
        self.commands.append(command)
        return process


@pytest.fixture
def launcher(workspace, segments, monkeypatch, tmp_path):
    """Return the launcher, for a workspace with one reviewed segment."""
    launcher = ScriptLauncher(tmp_path / "training_script.py")
    monkeypatch.setattr(runs, "_launcher", launcher)
    monkeypatch.setattr(launchers, "TRAINING_NICENESS", psutil.Process().nice())  # or a busy CPU starves it
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    submit_review(workspace, segments[0].id, "corrected")
    return launcher


def create_archive(model_directory):
    parent = model_directory.parent
    return Path(shutil.make_archive(parent / "upload", "zip", parent, model_directory.name))


def wait_for_state(workspace, state):
    wait_until(lambda: list_runs(workspace)[0].state == state)
    return list_runs(workspace)[0]


def test_run_can_be_cancelled_resumed_and_discarded(workspace, launcher):
    name = runs.start_run(workspace, "en", "fake", max_minutes=2)
    (command,) = wait_until(lambda: launcher.commands)
    assert command.module == "finetune"
    assert "--minutes=2" in command.arguments
    assert Path(command.arguments[0], "train.jsonl").exists()
    assert len(Path(command.arguments[0], "unlabeled.jsonl").read_text().splitlines()) == 2
    with pytest.raises(EarmarkError, match="Another run is training"):
        runs.start_run(workspace, "en", "fake")

    runs.cancel_run(workspace, name)
    wait_for_state(workspace, RunState.CANCELLED)

    launcher.script = "raise SystemExit('No such option.')"
    runs.resume_run(workspace, name)
    assert (
        wait_for_state(workspace, RunState.FAILED).error
        == "It exited with code 1. Its log ends with: No such option."
    )

    runs.discard_run(workspace, name)
    assert list_runs(workspace) == []
    assert not any(workspace.runs_directory.iterdir())


@pytest.mark.parametrize(
    ("statement", "expected_error"),
    [
        ("os.kill(os.getpid(), signal.SIGKILL)", "It was killed (SIGKILL)"),
        ("os.kill(os.getpid(), signal.SIGTERM)", "Another program or a shutdown stopped it (SIGTERM)."),
        ("raise RuntimeError('CUDA out of memory.\\nSee the documentation.')", "It ran out of memory."),
        ("raise OSError(28, 'No space left on device')", "The disk is full."),
        ("raise ValueError('Wrong shape.\\nA second line.')", "ValueError: Wrong shape."),
        ("raise EarmarkError('It diverged.', cli_hint='Lower --learning-rate.')", "It diverged."),
    ],
)
def test_failed_run_gives_cause_instead_of_last_log_line(workspace, launcher, statement, expected_error):
    launcher.script = f"""
import atexit, os, signal
from earmark.errors import EarmarkError
from earmark.utils.exit_causes import record_failure
print("Unrelated output", flush=True)
atexit.register(print, "Unrelated warning")
with record_failure():
    {statement}
"""
    runs.start_run(workspace, "en", "fake")
    error = wait_for_state(workspace, RunState.FAILED).error
    assert error.startswith(expected_error)
    assert "Unrelated" not in error
    assert "--" not in error


@pytest.mark.parametrize(
    ("files", "expected_error"),
    [
        (None, "restarted with an empty disk"),
        ({}, "stopped while it was exporting"),
        ({"log.txt": "Unrelated", "failure.txt": ""}, "The machine restarted"),
        ({"log.txt": "Unrelated", "failure.txt": "It diverged."}, "It diverged."),
    ],
)
def test_run_that_ended_without_server_gives_cause(workspace, files, expected_error):
    with workspace.database.write() as session:
        session.add(TrainingRun(name="run", language="en", base_model="a", process=ProcessIdentity(1, 0)))
    if files is not None:
        (workspace.runs_directory / "run").mkdir(parents=True)
        for file_name, text in files.items():
            (workspace.runs_directory / "run" / file_name).write_text(text)
    assert expected_error in list_runs(workspace)[0].error


def test_deleting_recording_warns_stops_run_and_leaves_record(workspace, launcher, segments):
    name = runs.start_run(workspace, "en", "fake")
    recording_id = segments[0].recording_id
    assert list_affected_runs(workspace, [recording_id]) == [AffectedRun(name, is_running=True)]
    wait_until(lambda: launcher.commands)
    assert list_affected_runs(workspace, [recording_id]) == [AffectedRun(name, is_running=True)]
    assert list_affected_runs(workspace, [recording_id + 1]) == []

    delete_recordings(workspace, [recording_id])

    assert "A recording that it used was deleted" in wait_for_state(workspace, RunState.FAILED).error
    assert not any(workspace.runs_directory.rglob("*.flac"))


def test_imported_model_is_listed_and_purged_of_deleted_recordings(
    workspace, segments, write_finetuned_model
):
    utterance = ChangedUtterance(
        id=segments[0].key,
        file_name="clip.flac",
        language="en",
        reference="private",
        base_hypothesis="",
        finetuned_hypothesis="private",
    )
    archive_path = create_archive(write_finetuned_model("new", improvements=[utterance]))
    name = runs.import_model_archive(workspace, archive_path)
    (run,) = list_runs(workspace)
    assert run.name == name
    assert run.result.improvements == [utterance]

    delete_recordings(workspace, [segments[0].recording_id])

    assert list_runs(workspace)[0].result.improvements == []
    assert "private" not in (workspace.models_directory / name / REPORT_FILE_NAME).read_text()


def test_model_archive_with_incomplete_report_is_rejected(workspace, write_finetuned_model):
    model_directory = write_finetuned_model("new")
    (model_directory / REPORT_FILE_NAME).write_text("{}")
    with pytest.raises(EarmarkError, match=REPORT_FILE_NAME):
        runs.import_model_archive(workspace, create_archive(model_directory))
    assert not any(workspace.models_directory.glob("*"))
