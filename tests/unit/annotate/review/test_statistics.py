import pytest

from annotate.review.statistics import (
    AnnotatorAgreement,
    ReviewTotals,
    SufficiencyLevel,
    assess_data_sufficiency,
    compute_agreement,
    compute_daily_throughput,
    compute_draft_error_rates,
    get_review_totals,
)
from tests.support.factories import import_files, lease_segments, submit_review, write_clip_dataset


def test_second_pass_reports_agreement_and_throughput(workspace, segments):
    for segment in segments:
        submit_review(workspace, segment.id, "one two three five", editing_seconds=6)
    assert lease_segments(workspace, second_pass=True).segments == []
    assert len(lease_segments(workspace, "other", "second", second_pass=True, count=9).segments) == 3
    submit_review(workspace, segments[0].id, "One two three five.", "approve", "second")
    submit_review(workspace, segments[1].id, "one two three six", "approve", "second")
    submit_review(workspace, segments[2].id, "one two three five", "send_back", "second", note="listen again")
    assert compute_agreement(workspace, "en") == AnnotatorAgreement(
        unchanged_count=1, edited_count=1, sent_back_count=1, edit_count=1, token_count=8
    )
    assert lease_segments(workspace, "other").segments[0].decision.note == "listen again"
    error_rates = compute_draft_error_rates(workspace, "en")
    assert [(row.model, row.error_rate) for row in error_rates] == [("fake", 0.25)]
    (throughput,) = compute_daily_throughput(workspace, None)
    assert throughput.work_ratio * throughput.audio_hours * 3600 == pytest.approx(12)  # one was sent back


def test_review_totals_count_segments_by_status(workspace, tmp_path):
    import_files(workspace, write_clip_dataset(tmp_path / "set", "abcdef", language="en", split="dev"))
    submit_review(workspace, 1, "a")
    submit_review(workspace, 2, "b")
    submit_review(workspace, 3, "c", "overlap")
    expected = ReviewTotals(
        awaiting_draft_count=0,
        unreviewed_count=3,
        reviewed_count=2,
        flagged_count=1,
        reviewed_seconds={"train": 0, "dev": 2, "test": 0},
    )
    assert get_review_totals(workspace) == {"en": expected}


@pytest.mark.parametrize(
    ("train_minutes", "test_minutes", "expected_level"),
    [
        (60, 0, SufficiencyLevel.INSUFFICIENT_TEST),
        (14, 30, SufficiencyLevel.LIMITED_TRAIN),
        (15, 29, SufficiencyLevel.DETECTS_LARGE_GAIN),
        (15, 30, SufficiencyLevel.DETECTS_SMALL_GAIN),
    ],
)
def test_data_sufficiency_follows_split_sizes(train_minutes, test_minutes, expected_level):
    sufficiency = assess_data_sufficiency({"train": 60 * train_minutes, "test": 60 * test_minutes})
    assert sufficiency.level == expected_level
    assert bool(sufficiency.review_minutes) == (expected_level == SufficiencyLevel.INSUFFICIENT_TEST)
