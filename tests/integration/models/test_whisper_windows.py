"""Whisper on windows of consecutive segments."""

from dataclasses import replace

import numpy as np
import pytest
import soundfile
from sqlalchemy import select

from earmark.audio.samples import SAMPLE_RATE
from earmark.evaluation.evaluator import evaluate_model
from earmark.evaluation.metrics import compute_edit_distance
from earmark.formats.manifest import RecordingPosition
from earmark.formats.table_reader import read_reference_manifest
from earmark.languages.registry import get_language
from earmark.models.base import FLOAT32_CONFIG
from earmark.models.whisper.alignment import convert_tokens_to_bytes
from earmark.models.whisper.recognizer import WhisperRecognizer
from earmark.models.whisper.windows import find_word_starts
from earmark.transcription import transcribe
from storage.tables import Draft
from tests.support.factories import transcribe_file

pytestmark = pytest.mark.network


@pytest.fixture
def model(get_bundled_model):
    return get_bundled_model("whisper-tiny")


@pytest.fixture
def entries(speech_directory):
    manifest = read_reference_manifest(speech_directory / "en-librispeech-other/manifest.jsonl")
    return [entry for entry in manifest if entry.duration_seconds < 5][:4]


def read_clips(entries):
    return [soundfile.read(entry.audio_path, dtype="float32")[0] for entry in entries]


@pytest.fixture
def window_sizes(monkeypatch):
    """Record the number of clips in each window that is decoded joined."""
    sizes = []
    transcribe_windows = WhisperRecognizer.transcribe_windows

    def record_sizes(recognizer, windows, language):
        sizes.extend(map(len, windows))
        return transcribe_windows(recognizer, windows, language)

    monkeypatch.setattr(WhisperRecognizer, "transcribe_windows", record_sizes)
    return sizes


def test_words_return_to_their_segments_and_noise_gets_none(model, entries, window_sizes):
    clips = read_clips(entries)
    noise = np.random.default_rng(0).normal(0, 0.01, SAMPLE_RATE).astype("float32")
    hypotheses = model.transcribe_windows([[*clips[:2], noise, *clips[2:]]], FLOAT32_CONFIG, "en")
    assert window_sizes == [5]
    assert hypotheses.pop(2).text == ""
    for entry, clip, hypothesis in zip(entries, clips, hypotheses, strict=True):
        edit_count, word_count = compute_edit_distance(entry.text, hypothesis.text, get_language("en"))
        assert edit_count <= word_count / 3, hypothesis.text
        assert all(0 <= word.start <= word.end <= len(clip) for word in hypothesis.words)
        assert hypothesis.words[-1].end > len(clip) / 2


@pytest.mark.parametrize("failure", ["loop", "early_end"])
def test_clips_of_a_failed_window_are_decoded_alone(model, entries, monkeypatch, failure):
    clips = read_clips(entries[:2])
    expected = model.transcribe(clips, FLOAT32_CONFIG, "en")
    generate_sequences = WhisperRecognizer._generate_sequences

    def damage_window(recognizer, clips, language):
        monkeypatch.undo()
        (sequence,) = generate_sequences(recognizer, clips, language)
        return [replace(sequence, has_end_token=False) if failure == "loop" else replace(sequence, tokens=[])]

    monkeypatch.setattr(WhisperRecognizer, "_generate_sequences", damage_window)
    assert model.transcribe_windows([clips], FLOAT32_CONFIG, "en") == expected


def test_evaluation_joins_only_clips_of_one_recording(model, entries, window_sizes):
    positions = [RecordingPosition("1", 9), None, RecordingPosition("1", 2), RecordingPosition("2", 0)]
    located = [
        replace(entry, recording_position=position)
        for entry, position in zip(entries, positions, strict=True)
    ]
    evaluation = evaluate_model(located, model)
    assert window_sizes == [1, 2, 1]
    assert evaluation.error_counts["wer"].rate < 0.3


@pytest.mark.parametrize(
    ("text", "expected_parts"),
    [
        (" It's ڕۆژ, 12.5", [" It's", " ڕۆژ,", " 12.5"]),
        ("今天。很好", ["今天。", "很好"]),
        ("ខ្ញុំទៅ", ["ខ្ញុំ", "ទៅ"]),
    ],
)
def test_text_is_divided_only_between_words_or_unspaced_letters(model, text, expected_parts):
    tokenizer = model.recognizer.tokenizer
    token_bytes = convert_tokens_to_bytes(tokenizer, tokenizer.encode(text, add_special_tokens=False))
    starts = find_word_starts(token_bytes)
    parts = [
        b"".join(token_bytes[start:end]).decode()
        for start, end in zip(starts, [*starts[1:], None], strict=True)
    ]
    assert parts == expected_parts


def test_job_and_python_api_give_the_same_windows(model, entries, window_sizes, workspace, tmp_path):
    pause = np.zeros(2 * SAMPLE_RATE, "float32")
    path = tmp_path / "two.wav"
    soundfile.write(
        path,
        np.concatenate([part for clip in read_clips(entries[:2]) for part in (clip, pause)]),
        SAMPLE_RATE,
    )
    expected = transcribe(path, model, "en")
    transcribe_file(workspace, path, models=["whisper-tiny"], language="en")
    assert window_sizes == [2, 2]
    with workspace.database.read() as session:
        texts = session.scalars(select(Draft.text).order_by(Draft.id)).all()
    assert texts == [hypothesis.text for _, hypothesis in expected.segments]
