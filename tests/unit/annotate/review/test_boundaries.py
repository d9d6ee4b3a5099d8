from annotate.corpus.segments import Direction
from annotate.review.boundaries import merge_segments, resize_segment, split_segment
from annotate.review.boundary_validation import BoundaryRejection
from annotate.review.submissions import ConflictReason, ReviewSubmission, submit_reviews
from annotate.review.views import list_revisions
from earmark.audio.samples import Span
from storage.tables import SegmentStatus
from tests.support.factories import (
    create_segment_edit,
    import_files,
    lease_segments,
    list_segments,
    submit_review,
    write_manifest,
    write_noise,
)


def test_split_and_merge_preserve_history_words_and_split(workspace, segments):
    submit_review(workspace, segments[1].id, "first attempt")
    source = list_segments(workspace)[1]
    midpoint = (source.start + source.end) // 2
    halves = split_segment(
        workspace, "first", create_segment_edit(source, "one two"), midpoint, "three for"
    ).segments
    assert [(view.text, view.drafts[0].text, view.status) for view in halves] == [
        ("one two", "one two", SegmentStatus.UNREVIEWED),
        ("three for", "three four", SegmentStatus.UNREVIEWED),
    ]

    edit = create_segment_edit(list_segments(workspace)[1], "1 2")
    (merged,) = merge_segments(workspace, "first", edit, Direction.NEXT).segments
    assert (merged.start, merged.end, merged.text) == (source.start, source.end, "1 2 three for")
    oldest_revision = list_revisions(workspace, merged.id)[-1]
    assert (oldest_revision.text, oldest_revision.is_inherited) == ("first attempt", True)
    assert [segment.split for segment in list_segments(workspace)] == ["train"] * 3

    late_submission = ReviewSubmission(
        idempotency_key="t", segment_id=source.id, base_version=source.version, action="accept", text="late"
    )
    (result,) = submit_reviews(workspace, "second", [late_submission])
    assert result.conflict.reason == ConflictReason.SEGMENT_SUPERSEDED


def test_merge_with_previous_segment_uses_its_unsaved_text(workspace, segments):
    edit = create_segment_edit(segments[1], "second")
    (merged,) = merge_segments(
        workspace, "first", edit, Direction.PREVIOUS, neighbor_text="unsaved "
    ).segments
    assert (merged.start, merged.end, merged.text) == (segments[0].start, segments[1].end, "unsaved second")


def test_resize_rejects_audio_of_adjacent_segment(workspace, segments):
    span = Span(segments[0].start, segments[1].start + 1)
    result = resize_segment(workspace, "first", create_segment_edit(segments[0], "x"), span)
    assert result.rejection == BoundaryRejection.OVERLAPS_SEGMENT


def test_merge_rejects_neighbor_leased_elsewhere(workspace, segments):
    lease_segments(workspace, "other", after_segment_id=segments[1].id)
    result = merge_segments(workspace, "first", create_segment_edit(segments[0], "x"), Direction.NEXT)
    assert result.rejection == BoundaryRejection.NEIGHBOR_LEASED


def test_merge_rejects_neighbor_in_another_split(workspace, tmp_path):
    columns = {"audio_filepath": write_noise(tmp_path / "a.wav", 4, 0).name, "duration": 2, "text": "x"}
    rows = [columns | {"offset": 0, "split": "train"}, columns | {"offset": 2, "split": "test"}]
    import_files(workspace, write_manifest(tmp_path / "manifest.jsonl", rows), language="en")
    edit = create_segment_edit(list_segments(workspace)[-1], "x")
    result = merge_segments(workspace, "first", edit, Direction.PREVIOUS)
    assert result.rejection == BoundaryRejection.DIFFERENT_SPLIT
