import pytest

from annotate.review.find_replace import (
    Replacement,
    ReplacementUndoResult,
    apply_replacement,
    preview_replacement,
    undo_replacement,
)
from storage.tables import SegmentStatus
from tests.support.factories import import_files, list_segments, submit_review, write_clip_dataset


def test_replacement_preserves_status_and_undo_skips_later_edits(workspace, tmp_path):
    texts = ["il o'g'il il.", "il", "il", "bil"]
    import_files(workspace, write_clip_dataset(tmp_path / "set", texts, language="uz"))
    segment_ids = [segment.id for segment in list_segments(workspace)]
    submit_review(workspace, segment_ids[0], texts[0])
    replacement = Replacement("uz", "il", r"\1yil")
    assert preview_replacement(workspace, replacement).examples[0].text_after == r"\1yil o'g'il \1yil."

    result = apply_replacement(workspace, "first", replacement)
    assert result.segment_count == 3
    expected_statuses = [SegmentStatus.CORRECTED] + [SegmentStatus.UNREVIEWED] * 3
    assert [segment.status for segment in list_segments(workspace)] == expected_statuses

    submit_review(workspace, segment_ids[2], "later edit")
    undo_result = undo_replacement(workspace, "first", result.batch_id)
    assert undo_result == ReplacementUndoResult(restored_count=2, skipped_count=1)
    assert [segment.text for segment in list_segments(workspace)] == [texts[0], "il", "later edit", "bil"]


@pytest.mark.parametrize(
    ("find", "replace", "expected"),
    [
        ("color", "colour", "Colour, colour, COLOUR"),
        ("Color", "color", "color, color, color"),
        ("color", "iColor", "iColor, iColor, iColor"),
    ],
)
def test_replacement_matches_any_case_and_keeps_capitals(workspace, tmp_path, find, replace, expected):
    import_files(workspace, write_clip_dataset(tmp_path / "set", ["Color, color, COLOR"], language="en"))
    apply_replacement(workspace, "first", Replacement("en", find, replace))
    assert list_segments(workspace)[0].text == expected
