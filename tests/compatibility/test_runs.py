import pytest

from annotate.training.run_status import RunState, list_runs
from annotate.training.runs import resume_run
from tests.compatibility.released_data import (
    CANCELED_RUN,
    EXPORT_HASH,
    FINETUNED_MODEL,
    KILLED_RUN,
    read_json,
)
from tests.support.polling import wait_until

RESUME_OPTIONS = ("--epochs", 6, "--batch-seconds", 2, "--learning-rate", 0.001, "--seed", 7)


def get_runs(workspace):
    return {run.name: run for run in list_runs(workspace)}


def test_runs_keep_states_and_results(workspace):
    runs = get_runs(workspace)
    assert {name: (run.run_type, run.state) for name, run in runs.items()} == {
        FINETUNED_MODEL: ("finetune", "done"),
        KILLED_RUN: ("finetune", "failed"),
        CANCELED_RUN: ("lm_adaptation", "cancelled"),
    }
    assert runs[FINETUNED_MODEL].base_model == "tiny-base"
    assert runs[FINETUNED_MODEL].result.comparison.outcome == "inconclusive"
    assert runs[FINETUNED_MODEL].result.curves_svg.startswith("<svg")
    assert runs[KILLED_RUN].progress.fraction_complete == 0.1


@pytest.mark.training
def test_partial_run_resumes_from_command_line(run_cli, released_files):
    output_directory = released_files / "interrupted"
    exit_code, _, stderr = run_cli(
        "finetune",
        released_files / "export",
        f"--model={released_files / 'finetuned-model'}",
        f"--out={output_directory}",
        *RESUME_OPTIONS,
    )
    assert exit_code == 0, stderr
    assert "after step 5" in stderr
    report = read_json(output_directory / "report.json")
    assert report["loss_curve"][:5] == [10.4735, 7.473, 7.9954, 5.902, 5.6331]
    assert len(report["loss_curve"]) == 12
    assert report["dev_curve"][1:3] == [[2, 21 / 11], [4, 14 / 11]]
    assert read_json(output_directory / "earmark.json")["export"] == EXPORT_HASH


@pytest.mark.training
def test_killed_run_resumes_from_app(workspace, data_directory):
    resume_run(workspace, KILLED_RUN)
    wait_until(lambda: get_runs(workspace)[KILLED_RUN].state != RunState.RUNNING, timeout_seconds=120)
    run = get_runs(workspace)[KILLED_RUN]
    assert run.state == RunState.DONE, run.error
    losses = read_json(data_directory / "models" / KILLED_RUN / "report.json")["loss_curve"]
    assert losses[0] == 9.1078
    assert len(losses) > 1
