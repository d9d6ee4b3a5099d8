import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from finetune.config import load_options
from finetune.recipes.gigaam import GigaAmRecipe
from finetune.training.optimization import TrainingStep
from finetune.training.schedule import Schedule
from tests.support.factories import write_manifest

pytestmark = pytest.mark.training
REPOSITORY_ROOT = Path(__file__).parents[3]
TEXTS = ["one", "two", "three", "four", "five", "six"]
FAST_FLAGS = ("--learning-rate", "1e-3", "--no-augment")


def compute_relative_distance(base_checkpoint, first_directory, second_directory):
    """Return the distance between two runs' weights, over the distance of the first from the base model."""
    first, second = (
        load_file(directory / "model.safetensors") for directory in (first_directory, second_directory)
    )
    base = torch.load(base_checkpoint)["model"]

    def compute_distance(other):
        return float(sum((first[name] - other[name]).square().sum() for name in first)) ** 0.5

    return compute_distance(second) / compute_distance(base)


def test_check_lists_skipped_rows_and_cost_and_writes_nothing(create_dataset, tiny_gigaam, run_cli, tmp_path):
    train = [*TEXTS, "5 men", {"text": "far too many words", "duration": 0.3}]
    dataset = create_dataset(train=train, test=["a"], dev=["b"])
    rows = [json.loads(line) for line in (dataset / "train.jsonl").read_text().splitlines()]
    leaked = [{"audio_filepath": name, "text": "a"} for name in ("test0.flac", "dev0.flac")]
    write_manifest(dataset / "train.jsonl", rows + leaked)
    result = run_cli("finetune", dataset, "--model", tiny_gigaam, "--out", tmp_path / "out", "--check")
    assert result.exit_code == 0
    assert not list(tmp_path.glob("out*"))
    for message in (
        "7: the model's vocabulary lacks 5",
        "8: the clip is too short",
        "9: the same audio is in test",
        "10: the same audio is in dev",
    ):
        assert f"train.jsonl line {message}" in result.stderr
    assert "Training on 6 clips" in result.stderr
    assert "until dev stops improving, within 60 min" in result.stderr
    assert " GB." in result.stderr


def test_output_has_provenance_and_report_has_warnings(
    create_dataset, tiny_gigaam, run_finetune, tmp_path, data_directory
):
    data_directory.mkdir()
    (data_directory / "catalogue.toml").write_text(
        f'[p]\nsource = "{tiny_gigaam}"\nlanguages = ["en", "uz"]\nlicence = "MIT"\n'
    )
    dataset = create_dataset(
        train=TEXTS, dev=["two"], test=[{"text": text, "speaker": "<s>|"} for text in ("one", "nine")]
    )
    summary = json.loads((REPOSITORY_ROOT / "tests/compatibility/data/export/export.json").read_text())
    (dataset / "export.json").write_text(
        json.dumps(summary | {"hash": "abc", "test_drafted_by": {str(tiny_gigaam): 2}})
    )
    report, _ = run_finetune(dataset, "p", *FAST_FLAGS, "--epochs", 8, "--tracker", "tensorboard")
    assert (report["metric"], report["verdict"], report["review_minutes"]) == ("cer", "inconclusive", 9)
    assert report["speakers"]["<s>|"]["after"] == report["languages"]["en"]["after"] == report["after"]
    for warning in ("1 of the 2 test clips have a sentence", "base model's drafts", "also serves uz"):
        assert warning in " ".join(report["notes"])
    metadata = json.loads((tmp_path / "out/earmark.json").read_text())
    assert (metadata["parent"], metadata["licence"], metadata["export"]) == ("p", "MIT", "abc")
    assert metadata["settings"]["learning_rate"] == 1e-3
    assert "\\<s\\>\\|" in (tmp_path / "out/report.md").read_text()
    assert "Inconclusive" in (tmp_path / "out/README.md").read_text()
    saved_options = load_options(str(tmp_path / "out/training.toml"))
    assert saved_options.model_dump(mode="json").items() <= metadata["settings"].items()

    events = EventAccumulator(str(tmp_path / "out.logs/earmark")).Reload()
    assert [event.value for event in events.Scalars("train/loss")] == pytest.approx(
        report["loss_curve"], abs=1e-3
    )
    assert [event.step for event in events.Scalars("dev/wer_punctuated")] == [
        step for step, _ in report["dev_curve"]
    ]
    wer_and_cer = zip(events.Scalars("dev/wer")[1:], events.Scalars("dev/cer")[1:], strict=True)
    assert (
        report["best_step"]
        == -min((round(wer.value + cer.value, 4), -wer.step) for wer, cer in wer_and_cer)[1]
    )

    (dataset / "train.jsonl").replace(dataset / "test.jsonl")
    (dataset / "dev.jsonl").replace(dataset / "train.jsonl")
    assert run_finetune(dataset, tmp_path / "out", "--epochs", 1, out="descendant")[0]["trained_on_test"] == 6


def test_killed_run_resumes_to_same_weights(create_dataset, tiny_gigaam, run_finetune, run_cli, tmp_path):
    dataset = create_dataset(train=TEXTS)
    flags = ["--epochs", "40", "--batch-seconds", "2", "--learning-rate", "1e-3"]
    command = ["finetune", dataset, "--model", tiny_gigaam, "--out", tmp_path / "resumed"]
    with subprocess.Popen([sys.executable, "-m", *command, *flags], cwd=REPOSITORY_ROOT) as process:
        while process.poll() is None and not (tmp_path / "resumed.partial/state.pt").exists():
            time.sleep(0.01)
        process.kill()
    assert not (tmp_path / "resumed").exists()
    assert "other data or settings" in run_cli(*command).stderr
    assert "Resuming after step" in run_finetune(dataset, tiny_gigaam, *flags, out="resumed")[1]
    run_finetune(dataset, tiny_gigaam, *flags, out="whole")
    assert compute_relative_distance(tiny_gigaam, tmp_path / "whole", tmp_path / "resumed") < 1e-3
    assert not (tmp_path / "resumed.partial").exists()


def test_two_processes_match_one(create_dataset, tiny_gigaam, run_finetune, tmp_path):
    dataset, flags = create_dataset(train=TEXTS, dev=["one"]), ["--epochs", "4", *FAST_FLAGS]
    run_finetune(dataset, tiny_gigaam, *flags, out="one")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = ["-m", "finetune", dataset, "--model", tiny_gigaam, "--out", tmp_path / "two", *flags]
    subprocess.run([*torchrun, "--nproc-per-node=2", *command], cwd=REPOSITORY_ROOT, check=True, timeout=180)
    assert compute_relative_distance(tiny_gigaam, tmp_path / "one", tmp_path / "two") < 0.1


def test_out_of_memory_shrinks_micro_batches_and_keeps_loss(
    create_dataset, tiny_gigaam, run_finetune, monkeypatch
):
    dataset, forward = create_dataset(train=TEXTS), GigaAmRecipe.forward
    expected, _ = run_finetune(dataset, tiny_gigaam, "--epochs", 4, *FAST_FLAGS, out="expected")

    def forward_in_little_memory(recipe, batch):
        if len(batch) > 2:
            torch.empty(1 << 60, dtype=torch.uint8)
        return forward(recipe, batch)

    monkeypatch.setattr(GigaAmRecipe, "forward", forward_in_little_memory)
    report, log = run_finetune(dataset, tiny_gigaam, "--epochs", 4, *FAST_FLAGS)
    assert "Out of memory" in log
    assert report["loss_curve"] == pytest.approx(expected["loss_curve"], rel=0.02)


def test_diverged_weights_are_not_saved(create_dataset, tiny_gigaam, run_cli, tmp_path):
    flags = ("--learning-rate", "1e38", "--warmup", 0, "--epochs", 70)
    result = run_cli(
        "finetune", create_dataset(train=TEXTS), "--model", tiny_gigaam, "--out", tmp_path / "out", *flags
    )
    assert result.exit_code == 1
    assert "nothing was saved" in result.stderr
    assert not (tmp_path / "out").exists()


def test_blank_collapse_is_detected_and_undone(create_dataset, tiny_ctc, run_finetune, tmp_path, monkeypatch):
    run_step, rates = TrainingStep.run_step, []

    def run_collapsing_step(step, batch, head_rate, body_rate):
        rates.append(body_rate)
        if len(rates) == 3:
            step.recipe.recognizer.head.bias.data[step.recipe.blank_id] = 50
        return run_step(step, batch, head_rate, body_rate)

    monkeypatch.setattr(TrainingStep, "run_step", run_collapsing_step)
    monkeypatch.setattr(Schedule, "compute_lr_multiplier", lambda *_: 1)
    report, _ = run_finetune(create_dataset(train=TEXTS), tiny_ctc, "--epochs", 20, "--learning-rate", 3e-6)
    assert "collapsed to blanks at step 17, and went back" in report["notes"][-1]
    assert rates[-1] == pytest.approx(1e-6)
    assert load_file(tmp_path / "out/model.safetensors")["lm_head.bias"].max() < 1


def test_time_limit_ends_run_early(create_dataset, tiny_gigaam, run_finetune):
    report, _ = run_finetune(create_dataset(train=TEXTS), tiny_gigaam, "--epochs", 5000, "--minutes", 0.02)
    assert len(report["loss_curve"]) < 5000


def test_push_is_private_and_omits_reports(
    create_dataset, tiny_gigaam, run_finetune, run_cli, start_fake_hub, tmp_path
):
    run_finetune(create_dataset(train=TEXTS), tiny_gigaam, "--epochs", 1)
    hub = start_fake_hub()
    hub.repository_privacy["me/open"] = False
    assert "is public" in run_cli("push", tmp_path / "out", "me/open").stderr
    assert not hub.uploaded_files
    assert run_cli("push", tmp_path / "out", "me/model").exit_code == 0
    assert hub.repository_privacy["me/model"]
    assert "model.safetensors" in hub.uploaded_files
    assert not any("report" in name for name in hub.uploaded_files)
