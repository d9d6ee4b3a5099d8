"""Loading exported datasets, their summaries and their fingerprints."""

import json
from dataclasses import replace

import numpy as np
import pytest

from earmark.audio.flac import encode_flac
from earmark.audio.samples import SAMPLE_RATE
from earmark.datasets.leakage import compute_fingerprints, count_leaked_clips
from earmark.datasets.loading import iter_utterance_audio, load_dataset_splits
from earmark.datasets.metadata import format_summary, read_dataset_summary, write_dataset_summary
from earmark.errors import EarmarkError, FormatError
from earmark.formats.manifest import ManifestEntry
from tests.support.media import EXAMPLE_WAVEFORM

STORED_SUMMARY = {
    "hash": "abc",
    "languages": ["uz"],
    "clips": {"train": 8, "dev": 1, "test": 2},
    "seconds": {"train": 120.0, "dev": 6.0, "test": 30.0},
    "test_seconds_from_train_speakers": 15.0,
    "test_seconds_from_unknown_speakers": 3.0,
    "test_drafted_by": {"owner/model": 2},
    "format": 1,
}


@pytest.fixture
def entries(tmp_path):
    """The second and then the first second of one file."""
    audio_path = tmp_path / "a.flac"
    audio_path.write_bytes(encode_flac(EXAMPLE_WAVEFORM))
    return [ManifestEntry(audio_path, "test", offset_seconds=offset, duration_seconds=1) for offset in (1, 0)]


def test_iter_utterance_audio_yields_entry_indices(entries):
    clips = dict(iter_utterance_audio(entries))
    np.testing.assert_array_equal(clips[0], EXAMPLE_WAVEFORM[SAMPLE_RATE : 2 * SAMPLE_RATE])
    np.testing.assert_array_equal(clips[1], EXAMPLE_WAVEFORM[:SAMPLE_RATE])


def test_leakage_is_detected_by_audio_or_segment_key(entries):
    segment_key = "em" + "0" * 22
    waveform = dict(iter_utterance_audio(entries))[0]
    fingerprints = compute_fingerprints(replace(entries[0], id=segment_key), waveform)
    assert count_leaked_clips(entries, fingerprints) == 1
    assert count_leaked_clips([replace(entries[1], id=segment_key)], fingerprints) == 1
    assert count_leaked_clips([entries[1]], fingerprints) == 0


def test_load_dataset_splits_requires_only_train_manifest(tmp_path):
    with pytest.raises(EarmarkError, match=r"no train\.jsonl"):
        load_dataset_splits(tmp_path)
    (tmp_path / "a.flac").touch()
    (tmp_path / "train.jsonl").write_text('{"audio_filepath": "a.flac", "text": "salom"}\n')
    (tmp_path / "dev.jsonl").touch()
    splits = load_dataset_splits(tmp_path, "uz")
    assert [(entry.text, entry.language) for entry in splits.train] == [("salom", "uz")]
    assert (splits.dev, splits.test, splits.summary) == ([], [], None)


def test_dataset_summary_round_trips_stored_keys(tmp_path):
    stored_text = json.dumps(STORED_SUMMARY, indent=2) + "\n"
    (tmp_path / "export.json").write_text(stored_text)
    summary = read_dataset_summary(tmp_path)
    (tmp_path / "export.json").unlink()
    write_dataset_summary(tmp_path, summary)
    assert (tmp_path / "export.json").read_text() == stored_text
    assert format_summary(summary) == (
        "11 clips: 8 train (2.0 min), 1 dev (0.1 min), 2 test (0.5 min). "
        "50% of test is from speakers who are also in train, and 10% from unnamed speakers who may be."
    )


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [('{"hash": ', "not valid JSON"), (json.dumps(STORED_SUMMARY | {"clips": 3}), "clips: ")],
)
def test_damaged_dataset_summary_error_names_cause(tmp_path, content, expected_message):
    (tmp_path / "export.json").write_text(content)
    with pytest.raises(FormatError, match=expected_message):
        read_dataset_summary(tmp_path)
