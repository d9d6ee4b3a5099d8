import csv
import io
import random
import uuid
from collections import Counter
from dataclasses import dataclass, field, replace

import pytest

from annotate.corpus.recordings import delete_recordings
from annotate.corpus.segments import Direction
from annotate.review import boundaries
from annotate.review.find_replace import Replacement, apply_replacement, undo_replacement
from annotate.review.reviewer_progress import compute_reviewer_progress, render_progress_csv
from annotate.review.statistics import compute_agreement, compute_daily_throughput, get_review_totals
from annotate.review.submissions import ReviewSubmission, submit_reviews
from earmark.audio.samples import Span, to_seconds
from storage.tables import DECIDED_STATUSES, REVIEWED_STATUSES, SegmentStatus
from tests.support.factories import (
    create_recording_in_review,
    create_segment_edit,
    import_files,
    list_segments,
    submit_review,
    write_clip_dataset,
)

REVIEWERS = ("Ann", "ann", "Bo", "Cy")
STEP_COUNT = 150


@dataclass(frozen=True)
class Attribution:
    """What the test expects one segment to contribute, tracked independently of the revisions."""

    author: str | None = None
    checks: tuple = ()  # (checker, author, outcome)


@dataclass
class Simulation:
    workspace: object
    generator: random.Random
    attributions: dict = field(default_factory=dict)  # by segment ID
    undo_stacks: dict = field(default_factory=dict)  # by segment ID: (submission key, earlier attribution)
    work: list = field(default_factory=list)  # (recording ID, reviewer, seconds)
    edit_ids: list = field(default_factory=list)
    applied_actions: Counter = field(default_factory=Counter)

    def submit_decision(self, segment, reviewer, action, text, **fields):
        """Return the submission's key if the server saved it."""
        submission = ReviewSubmission(
            idempotency_key=uuid.uuid4().hex,
            segment_id=segment.id,
            base_version=segment.version,
            action=action,
            text=text,
            **fields,
        )
        results = submit_reviews(self.workspace, reviewer, [submission, submission])  # a retry counts once
        if results[0].conflict:
            return None
        self.applied_actions[action] += 1
        return submission.idempotency_key

    def submit_random_decision(self, segment, reviewer):
        action = self.generator.choice(["accept", "accept", "approve", "approve", "send_back", "unsure"])
        text = self.generator.choice([segment.text, "one two", "one five"]) or "one"
        seconds = self.generator.randrange(1, 20)
        key = self.submit_decision(segment, reviewer, action, text, editing_seconds=seconds)
        if key is None:
            return
        name = reviewer.lower()
        self.work.append((segment.recording_id, name, seconds))
        previous = self.attributions.get(segment.id, Attribution())
        self.undo_stacks.setdefault(segment.id, []).append((key, previous))
        confirmed_statuses = {"accept": REVIEWED_STATUSES, "approve": [SegmentStatus.APPROVED]}
        if text == segment.text and segment.status in confirmed_statuses.get(action, []):
            return
        if action in ("accept", "unsure"):
            self.attributions[segment.id] = replace(previous, author=name)
            return
        outcome = "sent_back" if action == "send_back" else "unchanged" if text == segment.text else "edited"
        checks = (*previous.checks, (name, previous.author, outcome))
        self.attributions[segment.id] = replace(previous, checks=checks)

    def undo_decision(self, segment, reviewer):
        if stack := self.undo_stacks.get(segment.id):
            key, previous = stack.pop()
            assert self.submit_decision(segment, reviewer, "undo", "", undo_target_key=key)
            self.attributions[segment.id] = previous

    def edit_boundaries(self, segment, reviewer):
        arguments = (self.workspace, reviewer, create_segment_edit(segment, segment.text))
        action = self.generator.choice(["split", "merge", "resize"])
        if action == "split":
            result = boundaries.split_segment(*arguments, (segment.start + segment.end) // 2, "two")
        elif action == "merge":
            result = boundaries.merge_segments(*arguments, Direction.NEXT)
        else:
            result = boundaries.resize_segment(*arguments, Span(segment.start + 800, segment.end))
        if result.rejection is None:
            self.applied_actions[action] += 1
            self.edit_ids.append(result.edit_id)
            if self.generator.random() < 0.5:
                self.undo_boundary_edit(segment, reviewer)

    def undo_boundary_edit(self, _segment, reviewer):
        if self.edit_ids:
            result = boundaries.undo_boundary_edit(self.workspace, reviewer, self.edit_ids.pop(), "tab")
            self.applied_actions["undo_boundary_edit"] += result.rejection is None

    def replace_text(self, _segment, reviewer):
        result = apply_replacement(self.workspace, reviewer, Replacement("en", "five", "six"))
        if self.generator.random() < 0.5:
            undo_replacement(self.workspace, reviewer, result.batch_id)

    def run_random_step(self):
        steps = [
            self.submit_random_decision,
            self.undo_decision,
            self.edit_boundaries,
            self.undo_boundary_edit,
            self.replace_text,
        ]
        (step,) = self.generator.choices(steps, [12, 4, 3, 1, 1])
        step(self.generator.choice(list_segments(self.workspace)), self.generator.choice(REVIEWERS))

    def count_expected_values(self, language):
        """Return the expected nonzero values by (reviewer, column)."""
        segments = [
            segment for segment in list_segments(self.workspace) if language in (None, segment.language)
        ]
        values = Counter()
        for segment in segments:
            attribution = self.attributions.get(segment.id, Attribution())
            if segment.status in DECIDED_STATUSES:
                values[attribution.author, "segments"] += 1
                values[attribution.author, "audio"] += to_seconds(segment.end - segment.start)
            for checker, author, outcome in attribution.checks:
                values.update([(checker, "checks"), (author, outcome)])
        for recording_id, name, seconds in self.work:
            if any(segment.recording_id == recording_id for segment in segments):
                values[name, "work"] += seconds
        return values


def assert_progress_matches(simulation, language):
    workspace = simulation.workspace
    rows = compute_reviewer_progress(workspace, language)
    values = Counter()
    for row in rows:
        columns = {
            "segments": row.segment_count,
            "audio": row.audio_seconds,
            "work": row.work_seconds,
            "checks": row.check_count,
            "unchanged": row.agreement.unchanged_count,
            "edited": row.agreement.edited_count,
            "sent_back": row.agreement.sent_back_count,
        }
        values.update({(row.name.lower(), column): value for column, value in columns.items() if value})
    assert values == pytest.approx(simulation.count_expected_values(language))
    totals = [total for code, total in get_review_totals(workspace).items() if language in (None, code)]
    decided_count = sum(total.reviewed_count + total.flagged_count for total in totals)
    assert sum(row.segment_count for row in rows) == decided_count
    assert sum(row.check_count for row in rows) == compute_agreement(workspace, language).check_count
    daily_seconds = sum(3600 * day.audio_hours for day in compute_daily_throughput(workspace, language))
    assert daily_seconds == pytest.approx(sum(row.audio_seconds for row in rows if row.name != "imported"))


@pytest.mark.parametrize("seed", range(3))
def test_progress_equals_database_after_any_sequence_of_actions(seed, workspace, add_fake_model, tmp_path):
    add_fake_model()
    create_recording_in_review(workspace, tmp_path)
    import_files(
        workspace, write_clip_dataset(tmp_path / "set", ["un", "deux"], language="fr"), reviewed=True
    )
    simulation = Simulation(workspace, random.Random(seed))
    for segment in list_segments(workspace)[-2:]:
        simulation.attributions[segment.id] = Attribution("imported")
    for step_index in range(STEP_COUNT):
        if step_index == STEP_COUNT - 20:
            delete_recordings(workspace, [list_segments(workspace)[-1].recording_id])
        simulation.run_random_step()
        assert_progress_matches(simulation, simulation.generator.choice([None, "en", "fr"]))
    for action in (
        "accept",
        "approve",
        "send_back",
        "undo",
        "split",
        "merge",
        "resize",
        "undo_boundary_edit",
    ):
        assert simulation.applied_actions[action], action


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(1)", "\uff1d1", "007", 'a",=1;=2', "ئاوات"])
def test_csv_keeps_names_as_text(name, workspace, segments):
    submit_review(workspace, segments[0].id, "one two three five", reviewer=name, editing_seconds=30)
    submit_review(workspace, segments[0].id, "one two three six", "approve", "second")
    content = render_progress_csv(compute_reviewer_progress(workspace, None)).encode()
    rows = csv.DictReader(io.StringIO(content.decode("utf-8-sig")))
    (row,) = (row for row in rows if row["segments"] == "1")
    assert row["reviewer"].removeprefix("'") == name
    assert row["reviewer"][0] in "'aئ"
    assert (row["work_minutes"], row["approved_fixed"], row["agreement_percent"]) == ("0.5", "1", "75.0")
