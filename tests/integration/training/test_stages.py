"""Whole runs on a toy language that a tiny model learns in seconds: each letter is a tone."""

import json
import random

import numpy as np
import pytest
import soundfile

import earmark
from earmark.audio.samples import SAMPLE_RATE
from finetune import stages
from finetune.training.checkpointing import Checkpointer
from tests.support.factories import write_manifest

pytestmark = pytest.mark.training
FREQUENCIES_HZ = {"a": 400, "b": 900, "c": 1700, "d": 3000, " ": 5000}
WORDS = ["ab", "cad", "bd", "dac", "ca"]
CONFIG = "learning_rate = 3e-3\nwarmup_steps = 5\nbatch_seconds = 8\naugment = false\n"


def write_tone_dataset(directory, seed=0, **clip_counts):
    directory.mkdir()
    generator, noise = random.Random(seed), np.random.default_rng(seed)
    time = np.arange(SAMPLE_RATE * 12 // 100) / SAMPLE_RATE
    for split, clip_count in clip_counts.items():
        rows = []
        for index in range(clip_count):
            text = " ".join(generator.choices(WORDS, k=2))
            waveform = np.concatenate([np.sin(2 * np.pi * FREQUENCIES_HZ[letter] * time) for letter in text])
            name = f"{split}{index}.flac"
            soundfile.write(
                directory / name, 0.3 * waveform + noise.normal(0, 0.02, len(waveform)), SAMPLE_RATE
            )
            rows.append(
                {"audio_filepath": name, "language": "en"} | ({} if split == "unlabeled" else {"text": text})
            )
        write_manifest(directory / f"{split}.jsonl", rows)
    return directory


def list_stages(report):
    return [(result["stage"], result["is_accepted"]) for result in report["stages"]]


def test_open_ended_run_stops_when_dev_stops_improving(tiny_gigaam, run_finetune, tmp_path):
    dataset = write_tone_dataset(tmp_path / "dataset", train=24, dev=4, test=4)
    report, _ = run_finetune(dataset, tiny_gigaam, config=CONFIG)
    assert report["after"] == 0
    assert not report["is_still_improving"]
    assert [rate for _, rate in report["dev_curve"][-9:]] == [0] * 9
    # Greedy decoding is already perfect, so the language model cannot improve dev.
    assert list_stages(report) == [("base", True), ("supervised", True), ("language_model", False)]
    assert not (tmp_path / "out/ngrams.npz").exists()


def test_short_run_reports_improvement_and_can_be_continued(tiny_gigaam, run_finetune, tmp_path):
    dataset = write_tone_dataset(tmp_path / "dataset", train=24, dev=8, test=8)
    first, _ = run_finetune(dataset, tiny_gigaam, config=f"{CONFIG}max_steps = 14\nlanguage_model = false")
    assert first["is_still_improving"]
    assert "Fine-tune this model to continue" in first["notes"][-1]
    second, _ = run_finetune(dataset, tmp_path / "out", config=f"{CONFIG}max_steps = 40", out="continued")
    assert second["stages"][0]["dev_cer"] == pytest.approx(first["stages"][1]["dev_cer"])
    assert second["after"] < first["after"]


def test_self_training_and_language_model_are_accepted_and_resume(
    tiny_gigaam, run_finetune, tmp_path, monkeypatch
):
    dataset = write_tone_dataset(tmp_path / "dataset", train=24, dev=8, test=8, unlabeled=40)
    config = f"{CONFIG}max_steps = 14\nself_training_rounds = 1\nself_training_epochs = 4"
    report, _ = run_finetune(dataset, tiny_gigaam, config=config)
    assert list_stages(report) == [
        (name, True) for name in ("base", "supervised", "language_model", "self_training")
    ]
    scores = [result["dev_wer"] + result["dev_cer"] for result in report["stages"]]
    assert scores == sorted(scores, reverse=True)
    assert report["stages"][-1]["pseudo_label_count"] == 32
    assert len((tmp_path / "out/trained_on.txt").read_text().split()) == 24 + 8 + 32
    assert "| Self-training" in (tmp_path / "out/report.md").read_text()

    save_state = Checkpointer.save_state

    def save_and_interrupt(checkpointer, state):
        save_state(checkpointer, state)
        if state.round_index and state.trainer.step == 3:
            raise InterruptedError

    with monkeypatch.context() as patch:
        patch.setattr(Checkpointer, "is_save_due", lambda _: True)
        patch.setattr(Checkpointer, "save_state", save_and_interrupt)
        with pytest.raises(AssertionError):
            run_finetune(dataset, tiny_gigaam, config=config, out="resumed")
    resumed, log = run_finetune(dataset, tiny_gigaam, config=config, out="resumed")
    assert "Resuming after step 17" in log
    assert resumed["stages"] == report["stages"]
    assert resumed["loss_curve"] == pytest.approx(report["loss_curve"], abs=1e-3)


def test_self_training_is_discarded_if_dev_does_not_improve(tiny_gigaam, run_finetune, tmp_path, monkeypatch):
    dataset = write_tone_dataset(tmp_path / "dataset", train=24, dev=8, test=8, unlabeled=40)
    monkeypatch.setattr(stages, "select_confident", lambda hypotheses, _: dict.fromkeys(hypotheses, "d"))
    config = f"{CONFIG}max_steps = 40\nself_training_epochs = 2\nlabeled_fraction = 0.01\n"
    report, _ = run_finetune(dataset, tiny_gigaam, config=config)
    run_finetune(dataset, tiny_gigaam, config=f"{config}self_training_rounds = 0", out="supervised")
    assert list_stages(report)[-1] == ("self_training", False)
    weights = [(tmp_path / name / "model.safetensors").read_bytes() for name in ("out", "supervised")]
    assert weights[0] == weights[1]


def test_self_training_after_fixed_length_has_cpu_time_limit(
    tiny_gigaam, run_finetune, tmp_path, monkeypatch
):
    dataset = write_tone_dataset(tmp_path / "dataset", train=24, dev=8, unlabeled=40)
    monkeypatch.setattr(stages, "CPU_TIME_LIMIT_MINUTES", 0)
    report, _ = run_finetune(dataset, tiny_gigaam, config=f"{CONFIG}max_steps = 14\nlanguage_model = false")
    assert [stage for stage, _ in list_stages(report)] == ["base", "supervised"]
    assert "There was no time left for self-training." in report["notes"]


def test_shuffled_labels_are_refused(tiny_gigaam, run_finetune, run_cli, tmp_path):
    dataset = write_tone_dataset(tmp_path / "dataset", train=24, dev=8, test=8, unlabeled=4)
    run_finetune(dataset, tiny_gigaam, config=f"{CONFIG}max_steps = 40\nself_training_rounds = 0", out="base")
    rows = [json.loads(line) for line in (dataset / "train.jsonl").read_text().splitlines()]
    texts = random.Random(0).sample([row["text"] for row in rows], len(rows))
    write_manifest(
        dataset / "train.jsonl", [row | {"text": text} for row, text in zip(rows, texts, strict=True)]
    )
    report, _ = run_finetune(dataset, tmp_path / "base", config=CONFIG)
    assert [stage for stage, _ in list_stages(report)] == ["base", "supervised"]
    assert "did not improve dev by step" in " ".join(report["notes"])
    assert report["verdict"] != "better"
    assert run_cli("promote", tmp_path / "out").exit_code == 1


def test_datasets_are_mixed_with_repeats(tiny_gigaam, run_finetune, tmp_path):
    first = write_tone_dataset(tmp_path / "first", train=3, test=1)
    second = write_tone_dataset(tmp_path / "second", seed=1, train=2, test=2)
    report, log = run_finetune(
        first, tiny_gigaam, second, config="epochs = 1\nbatch_size = 1\ndataset_repeats = [1, 4]"
    )
    assert "Training on 5 clips" in log
    assert len(report["loss_curve"]) == 3 + 4 * 2
    assert "of the 3 test clips" in " ".join(report["notes"])
    assert earmark.load_model(str(tmp_path / "out")).spec.languages == ["en"]
