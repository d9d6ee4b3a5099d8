"""The `earmark` command, with fake recognizers."""

import json
import subprocess
import sys
from typing import get_args

import numpy as np
import pytest
import soundfile

from demo.cli.options import ComputeTypeName
from earmark.audio.samples import SAMPLE_RATE
from earmark.formats.registry import TRANSCRIPT_FORMAT_NAMES
from earmark.models.base import InferenceConfig
from earmark.transcript import ComputeType
from earmark.transcription import EXAMPLE_AUDIO_PATH
from tests.support.factories import write_clip_dataset, write_speech
from tests.support.media import encode_media
from tests.support.mocks.fake_recognizer import FakeRecognizer


def test_transcribe_continues_after_invalid_file(run_cli, add_fake_model, tmp_path):
    add_fake_model()
    empty_path = tmp_path / "empty.wav"
    empty_path.touch()
    video_path = encode_media(tmp_path / "film.mp4", None, "mp4", None, video_codec="mpeg4")
    last_path = write_speech(tmp_path / "សំឡេង o'n.wav")
    paths = [EXAMPLE_AUDIO_PATH, empty_path, video_path, last_path]
    result = run_cli("transcribe", *paths, "--model", "fake", "--format", "json")
    assert result.exit_code == 1
    transcribed_files = [json.loads(line)["file"] for line in result.stdout.splitlines()]
    assert transcribed_files == [str(EXAMPLE_AUDIO_PATH), str(last_path)]
    assert result.stderr.splitlines() == [
        f"{empty_path}: This file is empty.",
        f"{video_path}: This file has no audio track.",
    ]


def test_transcribe_json_nests_words_in_segments(run_cli, add_fake_model):
    add_fake_model(text="a b")
    record = json.loads(
        run_cli("transcribe", EXAMPLE_AUDIO_PATH, "--model", "fake", "--format", "json").stdout
    )
    assert (record["model"], record["text"]) == ("fake", "a b a b a b")
    duration_seconds = soundfile.info(EXAMPLE_AUDIO_PATH).duration
    for segment in record["segments"]:
        first, second = segment["words"]
        assert segment["start"] <= first["start"] < first["end"] <= second["start"]
        assert second["start"] < segment["end"] <= duration_seconds
        assert first["confidence"] == segment["confidence"] == 0.9


def test_transcribe_continues_after_failed_model(run_cli, add_fake_model):
    add_fake_model(text="hello")
    result = run_cli("transcribe", EXAMPLE_AUDIO_PATH, "--model", "nonesuch", "--model", "fake")
    assert (result.exit_code, result.stdout.count("hello"), result.stderr.count("\n")) == (1, 3, 1)
    assert "nonesuch is not a catalog name" in result.stderr


@pytest.mark.parametrize("sample_count", [160, 160_000])
def test_transcribe_skips_model_for_silence(run_cli, add_fake_model, tmp_path, sample_count):
    recognizer = add_fake_model()
    soundfile.write(tmp_path / "a.wav", np.zeros(sample_count), SAMPLE_RATE)
    result = run_cli("transcribe", tmp_path / "a.wav", "--model", "fake")
    assert (result.exit_code, result.stdout, recognizer.clip_lengths) == (0, "", [])
    assert "No speech" in result.stderr


@pytest.mark.parametrize(
    ("options", "expected_type", "expected_word"),
    [
        (["--compute-type", "int8", "--device", "cpu"], "int8", "quantized"),
        (["--compute-type", "float32"], "float32", "original"),
        (["--exact"], "float32", "original"),
    ],
)
def test_compute_type_is_used_and_recorded(
    run_cli, add_fake_model, tmp_path, options, expected_type, expected_word
):
    add_fake_model(text="original", variants={InferenceConfig(ComputeType.INT8): FakeRecognizer("quantized")})
    result = run_cli("transcribe", EXAMPLE_AUDIO_PATH, "--model", "fake", "--format", "json", *options)
    record = json.loads(result.stdout)
    assert (record["compute_type"], set(record["text"].split())) == (expected_type, {expected_word})
    manifest_path = write_clip_dataset(tmp_path / "set", 3 * [expected_word])
    summary = json.loads(run_cli("evaluate", manifest_path, "--model", "fake", "--json", *options).stdout)
    assert (summary["compute_type"], summary["wer"]) == (expected_type, 0)


def test_evaluate_prints_tables(run_cli, add_fake_model, tmp_path):
    add_fake_model(text="one too")
    manifest_path = write_clip_dataset(tmp_path / "set", 3 * ["one two"], speaker="007")
    rows = [
        line.split() for line in run_cli("evaluate", manifest_path, "--model", "fake").stdout.splitlines()
    ]
    assert rows[0][:2] == ["model", "WER"]
    assert rows[1][:2] == ["fake", "50.00%"]
    assert ["007", "3", "50.00%"] in rows
    assert ["3", "x", "two", "->", "too"] in rows


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        (["transcribe", "a.wav"], "--model"),
        (["transcribe", "a.wav", "--model", "khmer", "--language", "klingon"], "not a language code"),
        (["transcribe", "a.wav", "--model", "khmer", "--format", "pdf"], "'pdf' is not one of txt, json"),
        (["transcribe", "a.wav", "--model", "khmer", "--exact", "--compute-type", "int8"], "conflicts"),
        (["export", "out"], "has been reviewed yet"),
        (["score", "gone.txt", "gone.txt", "--language", "en"], "gone.txt cannot be read"),
        (["import", "gone.wav"], "gone.wav does not exist"),
    ],
)
def test_user_error_is_one_line(run_cli, arguments, expected_error):
    result = run_cli(*arguments)
    assert result.exit_code > 0
    assert result.stderr.count("\n") == 1
    assert expected_error in result.stderr


def test_import_status_and_export_agree(run_cli, tmp_path):
    manifest_path = write_clip_dataset(tmp_path / "set", [f"so'z {index}" for index in range(10)])
    assert run_cli("import", manifest_path, "--reviewed", "--language", "uz") == (
        0,
        "Added 10 segments.\n",
        "",
    )
    assert json.loads(run_cli("status", "--json").stdout)["languages"]["uz"] == {
        "waiting": 0,
        "to_review": 0,
        "reviewed": 10,
        "flagged": 0,
        "seconds": {"train": 7, "dev": 1, "test": 2},
    }
    assert run_cli("status").stdout.splitlines()[-1].split()[:5] == ["uz", "0", "0", "10", "0"]
    assert "10 clips: 7 train" in run_cli("export", tmp_path / "out", "--language", "uz").stdout


def test_models_lists_user_catalog_and_its_errors(run_cli, add_fake_model, data_directory):
    add_fake_model("mine")
    with (data_directory / "catalogue.toml").open("a") as catalog_file:
        catalog_file.write('[typo]\nsorce = "owner/name"\n')
    result = run_cli("models")
    lines = {line.split()[0]: line for line in result.stdout.splitlines()}
    assert "gated" in lines["uzbek-600m"]
    assert " yes " in lines["mine"]
    assert result.exit_code == 1
    assert "catalogue.toml" in result.stderr


def test_help_lists_every_format_and_compute_type(run_cli):
    help_text = run_cli("transcribe", "--help").stdout
    assert all(name in help_text for name in TRANSCRIPT_FORMAT_NAMES)
    assert get_args(ComputeTypeName) == tuple(ComputeType)


def test_cli_import_loads_no_heavy_library():
    code = "import sys, demo.cli.main; print({'torch', 'gradio', 'numpy', 'sqlalchemy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
