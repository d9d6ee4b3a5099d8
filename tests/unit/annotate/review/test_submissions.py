import pytest

from annotate.corpus.recordings import delete_recordings
from annotate.review.statistics import compute_daily_throughput
from annotate.review.submissions import (
    ConflictReason,
    CurrentRevision,
    ReviewAction,
    ReviewSubmission,
    SubmissionConflict,
    SubmissionResult,
    submit_reviews,
)
from annotate.review.views import list_revisions
from storage.tables import SegmentStatus
from tests.support.factories import (
    import_files,
    lease_segments,
    list_segments,
    submit_review,
    write_clip_dataset,
)


def create_submission(idempotency_key, segment, text, **fields):
    return ReviewSubmission(
        idempotency_key=idempotency_key,
        segment_id=segment.id,
        base_version=segment.version,
        action=ReviewAction.ACCEPT,
        text=text,
        **fields,
    )


def test_submission_is_idempotent_and_stale_version_conflicts(workspace, segments):
    submission = create_submission("t1", segments[0], "  As typed ")
    assert submit_reviews(workspace, "first", [submission, submission]) == [SubmissionResult("t1", None)] * 2
    (result,) = submit_reviews(workspace, "second", [create_submission("t2", segments[0], "other")])
    assert result.conflict == SubmissionConflict(
        ConflictReason.STALE_VERSION, CurrentRevision("  As typed ", "t1"), reviewer="first"
    )
    revisions = list_revisions(workspace, segments[0].id)
    assert [(revision.reviewer, revision.text) for revision in revisions] == [("first", "  As typed ")]


def test_submission_accepts_stored_outbox_records(workspace, segments):
    segment = segments[0]
    common_fields = {"segment": segment.id, "key": segment.key, "login": "first"}
    browser_fields = {"name": "talk.wav", "start": segment.start, "language": "en", "made": 1_799_000_000_000}
    records = [
        {"token": "t1", "base": None, "action": "accept", "text": "one", "note": "", "seconds": 2.5},
        {"token": "t2", "base": "t1", "action": "unsure", "text": "two", "note": "noisy", "seconds": 1},
        {"token": "t3", "base": "t2", "action": "undo", "text": "one", "undoes": "t2"},
    ]
    submissions = [
        ReviewSubmission.model_validate(common_fields | browser_fields | record) for record in records
    ]
    assert submissions[0] == create_submission(
        "t1", segment, "one", editing_seconds=2.5, segment_key=segment.key, login="first"
    )
    assert submissions[2].undo_target_key == "t2"
    assert [result.conflict for result in submit_reviews(workspace, "first", submissions)] == [None] * 3
    saved_segment = list_segments(workspace)[0]
    assert (saved_segment.text, saved_segment.status) == ("one", SegmentStatus.CORRECTED)


@pytest.mark.parametrize(
    ("fields", "expected_reason"),
    [
        ({"segment_key": "another"}, ConflictReason.DIFFERENT_DATA_DIRECTORY),
        ({"login": "second"}, ConflictReason.DIFFERENT_LOGIN),
    ],
)
def test_submission_from_another_data_directory_or_login_conflicts(
    workspace, segments, fields, expected_reason
):
    (result,) = submit_reviews(workspace, "first", [create_submission("t", segments[0], "text", **fields)])
    assert result.conflict.reason == expected_reason
    assert list_segments(workspace)[0].text == segments[0].text


def test_submission_for_deleted_recording_conflicts(workspace, segments):
    delete_recordings(workspace, [segments[0].recording_id])
    (result,) = submit_reviews(workspace, "first", [create_submission("t", segments[0], "text")])
    assert result.conflict == SubmissionConflict(ConflictReason.RECORDING_DELETED)


def test_undo_returns_draft_to_queue(workspace, segments):
    submit_review(workspace, segments[0].id, "corrected")
    submit_review(workspace, segments[0].id, "", "undo")
    (view,) = lease_segments(workspace).segments
    assert (view.id, view.text, view.status) == (
        segments[0].id,
        "one two three four",
        SegmentStatus.UNREVIEWED,
    )
    assert compute_daily_throughput(workspace, "en") == []


def test_undo_of_imported_correction_keeps_segment_in_queue(workspace, tmp_path):
    import_files(workspace, write_clip_dataset(tmp_path / "set", ["x"], language="en"), reviewed=True)
    submit_review(workspace, 1, "", "undo")
    assert [view.id for view in lease_segments(workspace).segments] == [1]
