"""Importing a corrected transcript of audio that is already stored."""

import random
from itertools import combinations

import pytest

from annotate.jobs.results import get_model_transcript
from annotate.review.boundaries import resize_segment
from earmark.audio.samples import Span, to_seconds
from tests.support.factories import (
    create_segment_edit,
    import_files,
    list_segments,
    submit_review,
    transcribe_file,
    write_manifest,
    write_noise,
    write_speech,
)


@pytest.fixture
def import_rows(workspace, tmp_path):
    """Return a function that imports (start, end, text[, columns]) rows of one 30 s recording."""
    write_noise(tmp_path / "talk.wav", 30, 0)

    def run_import(*rows, reviewed=True):
        records = [
            {"audio_filepath": "talk.wav", "offset": start, "duration": end - start, "text": text}
            | dict(*columns)
            for start, end, text, *columns in rows
        ]
        manifest_path = write_manifest(tmp_path / "rows.jsonl", records)
        return import_files(workspace, manifest_path, language="xx", reviewed=reviewed)

    return run_import


def list_rows(workspace):
    return [
        (to_seconds(segment.start), to_seconds(segment.end), segment.text)
        for segment in list_segments(workspace)
    ]


def get_counts(status):
    """Return the added, changed, unchanged and skipped counts."""
    return (
        status.added_segment_count,
        status.changed_segment_count,
        status.unchanged_segment_count,
        status.skipped_count,
    )


@pytest.mark.parametrize("reviewed", [False, True])
@pytest.mark.parametrize(
    ("corrected_row", "changes"),
    [
        ((10, 12.5, "a coward"), "text"),
        ((10.01, 12.5, "a coward"), "times, text"),
        ((10, 11, "a cowherd"), "times"),
        ((20, 22.5, "a cowherd"), "times"),
    ],
)
def test_corrected_row_replaces_its_segment(workspace, import_rows, reviewed, corrected_row, changes):
    import_rows((1, 3, "first"), (10, 12.5, "a cowherd", {"speaker": "Ana"}), reviewed=reviewed)

    status = import_rows((1, 3, "first"), corrected_row, reviewed=reviewed)

    assert get_counts(status) == (0, 1, 1, 0)
    (message,) = status.warnings
    assert message.endswith(f"line 2: updated the stored segment's {changes}.")
    assert list_rows(workspace) == [(1, 3, "first"), corrected_row]
    segment = list_segments(workspace)[1]
    assert (segment.speaker, segment.status) == ("Ana", "corrected" if reviewed else "new")
    assert get_counts(import_rows((1, 3, "first"), corrected_row, reviewed=reviewed)) == (0, 0, 2, 0)


def test_corrected_speaker_and_language_keep_the_split(workspace, import_rows):
    import_rows((1, 3, "text", {"speaker": "Ana", "split": "test"}))
    status = import_rows((1, 3, "text", {"speaker": "Bo", "language": "uz", "split": "train"}))
    (segment,) = list_segments(workspace)
    assert (segment.speaker, segment.language, segment.split) == ("Bo", "uz", "test")
    assert (segment.recording.speaker, segment.recording.language) == ("Bo", "uz")
    assert "already in test" in status.warnings[0]
    assert "speaker, language" in status.warnings[1]


@pytest.mark.parametrize(
    "row", [(1, 3, "other"), (1.5, 3.5, "other"), (1.5, 3.5, "draft"), (1, 3, "draft", {"speaker": "Bo"})]
)
def test_reviewed_segment_is_unchanged_and_reported(workspace, import_rows, row):
    import_rows((1, 3, "draft"), reviewed=False)
    submit_review(workspace, list_segments(workspace)[0].id, "corrected")
    status = import_rows(row, reviewed=False)
    assert get_counts(status) == (0, 0, 0, 1)
    assert "a reviewer has worked on its audio" in status.warnings[0]
    assert list_rows(workspace) == [(1, 3, "corrected")]
    assert list_segments(workspace)[0].speaker is None


def test_original_row_does_not_duplicate_a_resized_segment(workspace, import_rows):
    import_rows((1, 3, "draft"), reviewed=False)
    edit = create_segment_edit(list_segments(workspace)[0], "resized")
    resize_segment(workspace, "first", edit, Span(16_000, 64_000))
    assert get_counts(import_rows((1, 3, "draft"), reviewed=False)) == (0, 0, 1, 0)
    assert list_rows(workspace) == [(1, 4, "resized")]


@pytest.mark.parametrize(
    ("row", "reviewed"),
    [((0, 20, ""), False), ((0, 20, "automatic captions"), False), ((5, 7, "two"), True)],
    ids=["empty", "draft", "partial"],
)
def test_lesser_transcript_does_not_replace_corrected_text(workspace, import_rows, row, reviewed):
    import_rows((0, 20, "one two three four"))
    status = import_rows(row, reviewed=reviewed)
    assert get_counts(status) == (0, 0, 0, 1)
    assert list_rows(workspace) == [(0, 20, "one two three four")]


def test_merged_rows_replace_both_segments_and_are_reported(workspace, import_rows):
    import_rows((1, 3, "one", {"split": "train"}), (3, 6, "two", {"split": "train"}))
    status = import_rows((1, 6, "one two"))
    assert list_rows(workspace) == [(1, 6, "one two")]
    assert "imported earlier for 0:01.0 to 0:03.0 was replaced" in status.warnings[1]


def test_second_part_and_second_speaker_are_added(workspace, import_rows):
    import_rows((1, 6, "a long turn", {"speaker": "Ana"}), (7, 8, "yes", {"speaker": "Ana"}))
    status = import_rows((3, 4, "mm", {"speaker": "Bo"}), (20, 21, "yes", {"speaker": "Ana"}))
    assert get_counts(status) == (2, 0, 0, 0)
    segments = list_segments(workspace)
    assert [segment.text for segment in segments] == ["a long turn", "mm", "yes", "yes"]
    assert segments[0].split == segments[1].split


def test_retimed_row_is_trimmed_or_refused_at_a_split_boundary(workspace, import_rows):
    import_rows((1, 5, "one", {"split": "train"}), (5, 9, "two", {"split": "test"}))

    assert "0.10 s was trimmed" in import_rows((1.1, 5.1, "one"), (5.1, 9.1, "two")).warnings[0]
    assert list_rows(workspace) == [(1.1, 5, "one"), (5.1, 9.1, "two")]
    assert get_counts(import_rows((1.1, 5.1, "one"), (5.1, 9.1, "two"))) == (0, 0, 2, 0)

    (error,) = import_rows((1, 7, "one"), (7, 9, "two")).errors
    assert "line 1: its audio is already stored in more than one split" in error
    assert list_rows(workspace) == [(1.1, 5, "one"), (7, 9, "two")]


def test_duplicate_rows_of_one_import_keep_the_first(workspace, import_rows):
    rows = [(1, 3, "first"), (1, 3, "second"), (1.01, 3, "third")]
    assert get_counts(import_rows(*rows)) == (1, 0, 0, 2)
    assert get_counts(import_rows(*rows)) == (0, 0, 1, 2)
    assert list_rows(workspace) == [(1, 3, "first")]


@pytest.mark.parametrize("seed", range(5))
def test_random_reimports_never_duplicate_audio_or_change_its_split(workspace, import_rows, seed):
    rng = random.Random(seed)
    corrections = {}
    for version in range(6):
        times = sorted(rng.sample(range(300), 8))
        rows = [
            (start / 10, end / 10, f"text {version} {start}", {"split": rng.choice(["train", "test"])})
            for start, end in zip(times[::2], times[1::2], strict=True)
        ]
        assert sum(get_counts(import_rows(*rows))) == len(rows)
        segments = list_segments(workspace)
        assert corrections.items() <= {segment.id: segment.text for segment in segments}.items()
        for first, second in combinations(list_segments(workspace, include_superseded=True), 2):
            if second.start < first.end:
                assert first.split == second.split
                assert "retired" in (first.status, second.status)
        if version == 2:
            corrections[segments[0].id] = "by a reviewer"
            submit_review(workspace, segments[0].id, "by a reviewer")


def test_import_keeps_every_word_of_an_earlier_transcription(workspace, add_fake_model, tmp_path):
    add_fake_model()
    audio_path = write_speech(tmp_path / "talk.wav")
    job_id = transcribe_file(workspace, audio_path, models=["fake"], language="en").id
    expected_text = get_model_transcript(workspace, job_id, "fake").text
    rows = [
        {"audio_filepath": "talk.wav", "offset": to_seconds(segment.start) + 0.3, "duration": 1, "text": "x"}
        for segment in list_segments(workspace)
    ]

    status = import_files(workspace, write_manifest(tmp_path / "m.jsonl", rows), language="en")

    assert status.failures == []
    assert get_model_transcript(workspace, job_id, "fake").text.split() == expected_text.split()
    assert [segment.text for segment in list_segments(workspace)].count("x") == len(rows)
