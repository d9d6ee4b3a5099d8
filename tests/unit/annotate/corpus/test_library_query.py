import pytest

from annotate.corpus.library_query import ProgressFilter, RecordingOrder, RecordingQuery
from annotate.corpus.recordings import delete_recordings, list_recordings, rename_recording, select_recordings
from annotate.corpus.search import search_segments
from earmark.errors import EarmarkError
from tests.support.factories import submit_review
from tests.support.transcripts import import_recording


@pytest.fixture
def library(workspace, tmp_path):
    """Return a workspace with a finished, a flagged, a sent-back and an unreviewed recording."""
    import_recording(workspace, tmp_path, "Talk 10.wav", ["word"], speakers=["Émile"], reviewed=True)
    (flagged,) = import_recording(workspace, tmp_path, "talk 2.wav", ["word"])
    submit_review(workspace, flagged.id, "word", "unsure")
    sent_back, _ = import_recording(workspace, tmp_path, "Суҳбат.wav", ["word", "word"], "uz")
    submit_review(workspace, sent_back.id, "word")
    submit_review(workspace, sent_back.id, "word", "send_back", reviewer="second", note="Listen again.")
    import_recording(workspace, tmp_path, "100%.wav", ["word"] * 3, "km")
    return workspace


def list_matching_ids(workspace, **query_fields):
    return [
        recording.id for recording in list_recordings(workspace, RecordingQuery(**query_fields)).recordings
    ]


def test_name_search_ignores_case_word_order_and_alphabet(library):
    expected_ids = {
        "TALK": [2, 1],
        "10 talk": [1],
        "éMILE": [1],
        "suhbat": [3],
        "%": [4],
        "_": [],
        "word": [],
    }
    assert {text: list_matching_ids(library, text=text) for text in expected_ids} == expected_ids


def test_search_finds_each_named_speaker_of_recording(workspace, tmp_path):
    import_recording(workspace, tmp_path, "a.wav", ["word"] * 3, speakers=["Host", "Guest", "Speaker 3"])
    (recording,) = list_recordings(workspace, RecordingQuery(text="guest")).recordings
    assert recording.speaker_names == ["Guest", "Host"]


def test_progress_filter_applies_to_recordings_and_search_hits(library):
    recording_ids = {progress: list_matching_ids(library, progress=progress) for progress in ProgressFilter}
    assert recording_ids == {"unfinished": [4, 3], "flagged": [2], "sent_back": [3]}
    hit_counts = [len(search_segments(library, "word", None, progress).hits) for progress in ProgressFilter]
    assert hit_counts == [5, 1, 1]
    assert select_recordings(library, RecordingQuery(language="uz", progress="unfinished")) == {3: "uz"}
    counts = [(item.flagged_count, item.sent_back_count) for item in list_recordings(library).recordings]
    assert counts == [(0, 0), (0, 1), (1, 0), (0, 0)]


def test_sort_orders(library):
    assert {order: list_matching_ids(library, order=order) for order in RecordingOrder} == {
        "newest": [4, 3, 2, 1],
        "oldest": [1, 2, 3, 4],
        "name": [4, 2, 1, 3],
        "longest": [4, 3, 1, 2],
        "shortest": [1, 2, 3, 4],
    }


def test_rename_validates_name_and_updates_search(library):
    assert rename_recording(library, 1, " Council\nmeeting ") == "Council meeting"
    for name in (" ", "x" * 256):
        with pytest.raises(EarmarkError, match="1 to 255 characters"):
            rename_recording(library, 1, name)
    assert list_matching_ids(library, text="council") == [1]


def test_deletion_of_selection_is_atomic(library):
    with pytest.raises(EarmarkError):
        delete_recordings(library, [1, 99])
    delete_recordings(library, [2, 3, 3])
    assert list_matching_ids(library) == [4, 1]
    assert len(list(library.audio_store.directory.iterdir())) == 2
