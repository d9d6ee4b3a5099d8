import pytest

from annotate.corpus.status import (
    STATUS_TRANSITIONS,
    InvalidTransitionError,
    set_segment_status,
    skip_drafting,
)
from storage.tables import RevisionAction, Segment, SegmentStatus
from tests.support.factories import import_files, list_segments, submit_review, write_clip_dataset


def test_transition_table_covers_every_action():
    assert set(STATUS_TRANSITIONS) == {None, *RevisionAction}


@pytest.mark.parametrize(
    ("source_status", "target_status"),
    [
        (SegmentStatus.SUPERSEDED, SegmentStatus.UNREVIEWED),
        (SegmentStatus.CORRECTED, SegmentStatus.NOT_QUEUED),
        (SegmentStatus.NOT_QUEUED, SegmentStatus.APPROVED),
    ],
)
def test_invalid_transition_raises_and_keeps_status(source_status, target_status):
    segment = Segment(status=source_status)
    with pytest.raises(InvalidTransitionError, match=f"from {source_status} to {target_status}"):
        set_segment_status(segment, target_status)
    assert segment.status == source_status


def test_skip_drafting_preserves_decided_segments(workspace, tmp_path):
    import_files(workspace, write_clip_dataset(tmp_path / "set", "ab", language="en"))
    submit_review(workspace, 1, "a")
    with workspace.database.write() as session:
        set_segment_status(session.get_one(Segment, 2), SegmentStatus.AWAITING_DRAFT)
    with workspace.database.write() as session:
        skip_drafting(session, [1, 2])
    statuses = [segment.status for segment in list_segments(workspace)]
    assert statuses == [SegmentStatus.CORRECTED, SegmentStatus.UNREVIEWED]
