"""Property tests of random action sequences: the status transitions, and undo."""

import random
import uuid

import pytest

from annotate.corpus.segments import Direction
from annotate.corpus.status import is_sent_back
from annotate.review.boundaries import merge_segments, resize_segment, split_segment, undo_boundary_edit
from annotate.review.boundary_validation import BoundaryRejection
from annotate.review.find_replace import Replacement, apply_replacement, undo_replacement
from annotate.review.submissions import ConflictReason, ReviewAction, ReviewSubmission, submit_reviews
from annotate.review.views import build_segment_view
from earmark.audio.samples import Span
from storage.tables import Segment
from tests.support.factories import create_segment_edit, list_segments, submit_review

REVIEWERS = ["Ann", " ann", "Bob", "BOB"]
TEXTS = ["one two", "One three", ""]
DECISION_ACTIONS = [action for action in ReviewAction if action != ReviewAction.UNDO]
DECISION_WEIGHTS = [6, 5, 4, 1, 1, 1, 1]


def read_state(workspace):
    """Return the boundaries, text, status, author and decision (with its note) of each active segment."""
    with workspace.database.read() as session:
        views = [
            build_segment_view(session, session.get_one(Segment, segment.id))
            for segment in list_segments(workspace)
        ]
    return [
        (view.id, view.start, view.end, view.text, view.status, view.author, view.decision) for view in views
    ]


def submit_action(workspace, segment_id, reviewer, action, text="", **fields):
    """Submit `action` on the segment's current version, and return its SubmissionResult."""
    with workspace.database.read() as session:
        version = session.get_one(Segment, segment_id).version
    submission = ReviewSubmission(
        idempotency_key=uuid.uuid4().hex,
        segment_id=segment_id,
        base_version=version,
        action=action,
        text=text,
        **fields,
    )
    return submit_reviews(workspace, reviewer, [submission])[0]


def apply_random_action(workspace, generator):
    """Apply an action, and return a function that undoes it, or None if it was rejected."""
    segment = generator.choice(list_segments(workspace))
    reviewer = generator.choice(REVIEWERS)
    kind = generator.choices(["decision", "replace", "split", "merge", "resize"], [9, 1, 2, 2, 2])[0]
    if kind == "decision":
        action = generator.choices(DECISION_ACTIONS, DECISION_WEIGHTS)[0]
        text = generator.choice([segment.text, *TEXTS])
        result = submit_action(workspace, segment.id, reviewer, action, text, note=str(generator.random()))
        if result.conflict:
            return None
        key = result.idempotency_key
        return lambda: submit_action(workspace, segment.id, reviewer, "undo", undo_target_key=key)
    if kind == "replace":
        batch_id = apply_replacement(workspace, reviewer, Replacement("en", "one", "one more")).batch_id
        return lambda: undo_replacement(workspace, reviewer, batch_id)
    edit = create_segment_edit(segment, "one typed")
    if kind == "split":
        result = split_segment(
            workspace, reviewer, edit, generator.randrange(segment.start, segment.end), "b"
        )
    elif kind == "merge":
        result = merge_segments(workspace, reviewer, edit, generator.choice(list(Direction)))
    else:
        span = Span(
            segment.start + generator.randint(-2000, 6000), segment.end + generator.randint(-6000, 2000)
        )
        result = resize_segment(workspace, reviewer, edit, span)
    if result.rejection:
        return None
    return lambda: undo_boundary_edit(workspace, reviewer, result.edit_id, "tab")


@pytest.mark.parametrize("seed", range(3))
def test_undo_restores_every_earlier_state(workspace, segments, seed):
    generator = random.Random(seed)
    undo_stack = []
    state = read_state(workspace)
    for step in range(200):
        if step < 60 and (not undo_stack or generator.random() < 0.7):
            undo_action = apply_random_action(workspace, generator)
            previous_state, state = state, read_state(workspace)
            if undo_action is None:
                assert state == previous_state
            else:
                undo_stack.append((undo_action, previous_state))
        elif undo_stack:
            undo_action, state = undo_stack.pop()
            undo_action()
            assert read_state(workspace) == state


def predict_outcome(segment, reviewer, action, text):
    """Return the expected conflict reason, status and author, independently of STATUS_TRANSITIONS."""
    status, author = segment.status, segment.corrected_by
    name = reviewer.strip().lower()
    is_unchanged = text == segment.text
    if action in ("approve", "send_back"):
        if action == "approve" and status == "approved" and is_unchanged:
            return None, status, author
        if status not in ("corrected", "approved"):
            return ConflictReason.NOT_CORRECTED, status, author
        if name == author:
            return ConflictReason.OWN_CORRECTION, status, author
        if action == "send_back":
            return None, "new", author
        return None, "approved" if text else "no_speech", author
    if action != "accept":
        return None, action.value, name
    if status in ("corrected", "approved") and is_unchanged:
        return None, status, author
    return None, "corrected" if text else "no_speech", name


def test_random_decisions_follow_the_review_rules(workspace, segments):
    generator = random.Random(0)
    observed_outcomes = set()
    for _ in range(200):
        segment = list_segments(workspace)[0]
        reviewer = generator.choice(REVIEWERS)
        action = generator.choices(DECISION_ACTIONS, DECISION_WEIGHTS)[0]
        text = generator.choice([segment.text, segment.text, *TEXTS])
        conflict = submit_action(workspace, segment.id, reviewer, action, text).conflict
        saved_segment = list_segments(workspace)[0]
        outcome = (conflict and conflict.reason, saved_segment.status, saved_segment.corrected_by)
        assert outcome == predict_outcome(segment, reviewer, action, text)
        if not conflict:
            assert is_sent_back(saved_segment) == (action == "send_back")
        observed_outcomes.update(outcome)
    assert observed_outcomes >= {ConflictReason.OWN_CORRECTION, ConflictReason.NOT_CORRECTED, "approved"}


def test_undo_of_split_is_rejected_after_a_part_is_corrected(workspace, segments):
    midpoint = (segments[0].start + segments[0].end) // 2
    result = split_segment(workspace, "Ann", create_segment_edit(segments[0], "a"), midpoint, "b")
    submit_review(workspace, result.segments[1].id, "corrected", reviewer="Bob")
    state = read_state(workspace)
    rejection = undo_boundary_edit(workspace, "Ann", result.edit_id, "tab").rejection
    assert (rejection, read_state(workspace)) == (BoundaryRejection.SEGMENT_CHANGED, state)


def test_undo_of_resize_is_rejected_after_a_neighbor_takes_the_audio(workspace, segments):
    first, second, _ = segments
    midpoint = (first.start + first.end) // 2
    result = resize_segment(workspace, "Ann", create_segment_edit(first, "a"), Span(first.start, midpoint))
    resize_segment(workspace, "Bob", create_segment_edit(second, "b"), Span(midpoint, second.end))
    rejection = undo_boundary_edit(workspace, "Ann", result.edit_id, "tab").rejection
    assert rejection == BoundaryRejection.OVERLAPS_SEGMENT


def test_undo_of_unknown_submission_keeps_another_reviewers_text(workspace, segments):
    submit_review(workspace, segments[0].id, "theirs", reviewer="Bob")
    result = submit_action(workspace, segments[0].id, "Ann", "undo", undo_target_key="never saved")
    assert result.conflict.reason == ConflictReason.NOTHING_TO_UNDO
    assert list_segments(workspace)[0].text == "theirs"
