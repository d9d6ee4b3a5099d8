"""Adding stored recordings to the review queue, which is when their audio is assigned a split."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import batched

from filelock import FileLock
from sqlalchemy import select
from sqlalchemy.orm import Session, selectinload

from annotate.corpus.drafts import apply_preferred_draft
from annotate.corpus.segments import (
    RECORDING_BATCH_SIZE,
    get_recording,
    get_span,
    list_active_segments,
    prefer_draft_model,
    set_recording_language,
)
from annotate.corpus.splits import SplitUnit, assign_splits
from annotate.corpus.status import PENDING_STATUSES, set_segment_status
from annotate.workspace import Workspace
from earmark.errors import EarmarkError
from earmark.formats.manifest import Split
from earmark.languages.registry import UNDETERMINED_LANGUAGE, get_language
from earmark.speakers import get_speaker_identity, is_local_label
from storage.tables import Recording, Segment, SegmentStatus, SegmentTotals

# Serializes split assignment across processes, because a plan is applied in several transactions.
_LOCK_FILE_NAME = "enqueue.lock"


def enqueue_recordings(
    workspace: Workspace, recording_ids: Sequence[int], models: Sequence[str] = ()
) -> None:
    """Assign splits to the NOT_QUEUED segments of `recording_ids`, and add them to the review queue.

    `models` were selected to draft these recordings. Imported text takes precedence over their drafts.
    """
    with FileLock(workspace.directory / _LOCK_FILE_NAME):
        with workspace.database.read() as session:
            splits_by_segment_id = _plan_splits(session, recording_ids)
        for id_batch in batched(recording_ids, RECORDING_BATCH_SIZE):
            with workspace.database.write() as session:
                # This list keeps the recordings in the identity map, so `segment.recording` needs no query.
                recordings = session.scalars(select(Recording).where(Recording.id.in_(id_batch))).all()
                for recording in recordings:
                    recording.model_names = list(dict.fromkeys([*recording.model_names, *models]))
                query = select(Segment).where(
                    Segment.recording_id.in_(id_batch),
                    Segment.status.in_((SegmentStatus.NOT_QUEUED, *PENDING_STATUSES)),
                )
                for segment in session.scalars(query.options(selectinload(Segment.drafts))).all():
                    if segment.id in splits_by_segment_id:
                        _enqueue_segment(segment, splits_by_segment_id[segment.id])
                    apply_preferred_draft(segment)


def send_to_review(workspace: Workspace, recording_id: int, model: str | None, language: str) -> int:
    """Enqueue a recording with the drafts of `model`, or with none, and return its pending segment count."""
    language_code = get_language(language).code
    if language_code == UNDETERMINED_LANGUAGE:
        raise EarmarkError("Choose the recording's language first.")
    with workspace.database.write() as session:
        recording = get_recording(session, recording_id)
        if model:
            prefer_draft_model(recording, model)
        set_recording_language(session, recording, language_code, keep_decided=True)
    enqueue_recordings(workspace, [recording_id])
    with workspace.database.write() as session:
        segments = list_active_segments(session, recording_id)
        for segment in segments:
            if segment.status == SegmentStatus.AWAITING_DRAFT and not model:
                set_segment_status(segment, SegmentStatus.UNREVIEWED)
        return sum(segment.status in PENDING_STATUSES for segment in segments)


def _enqueue_segment(segment: Segment, split: Split) -> None:
    segment.split = split
    # Ordering held-out segments by confidence would make dev and test harder than the corpus.
    segment.priority = 0.0 if split == Split.TRAIN else random.random()
    has_imported_correction = segment.version is not None
    status = SegmentStatus.CORRECTED if has_imported_correction else SegmentStatus.AWAITING_DRAFT
    set_segment_status(segment, status)


def _plan_splits(session: Session, recording_ids: Sequence[int]) -> dict[int, Split]:
    """Return a split, by segment ID, for every NOT_QUEUED segment of `recording_ids`."""
    splits_by_segment_id = {}
    unassigned_groups_by_language: dict[str, list[list[Segment]]] = defaultdict(list)
    for id_batch in batched(recording_ids, RECORDING_BATCH_SIZE):
        query = (
            select(Segment)
            .where(Segment.recording_id.in_(id_batch), Segment.status == SegmentStatus.NOT_QUEUED)
            .order_by(Segment.recording_id, Segment.start)
        )
        for group in _group_overlapping(session.scalars(query).all()):
            imported_split = next((segment.split for segment in group if segment.split), None)
            if imported_split is None:
                unassigned_groups_by_language[group[0].language].append(group)
                continue
            for segment in group:
                splits_by_segment_id[segment.id] = segment.split or imported_split
    for language, groups in unassigned_groups_by_language.items():
        splits = assign_splits(
            [_create_split_unit(group) for group in groups],
            _count_assigned_samples(session, language),
            _get_speaker_splits(session, language),
        )
        for group, split in zip(groups, splits, strict=True):
            for segment in group:
                splits_by_segment_id[segment.id] = split
    return splits_by_segment_id


def _group_overlapping(segments: Sequence[Segment]) -> list[list[Segment]]:
    """Group `segments`, sorted by recording and start, that share audio and so must share a split."""
    groups: list[list[Segment]] = []
    group_recording_id = None
    group_end = 0
    for segment in segments:
        if segment.recording_id == group_recording_id and segment.start < group_end:
            groups[-1].append(segment)
            group_end = max(group_end, segment.end)
        else:
            groups.append([segment])
            group_recording_id = segment.recording_id
            group_end = segment.end
    return groups


def _create_split_unit(group: Sequence[Segment]) -> SplitUnit:
    speakers = {get_speaker_identity(segment.speaker) for segment in group}
    return SplitUnit(
        recording_id=group[0].recording_id,
        speaker=speakers.pop() if len(speakers) == 1 else None,
        sample_count=sum(get_span(segment).sample_count for segment in group),
    )


def _count_assigned_samples(session: Session, language: str) -> Counter[Split]:
    query = select(SegmentTotals).where(
        SegmentTotals.language == language,
        SegmentTotals.split != "",
        SegmentTotals.status != SegmentStatus.SUPERSEDED,
    )
    assigned_samples: Counter[Split] = Counter()
    for totals in session.scalars(query):
        assigned_samples[Split(totals.split)] += totals.sample_count
    return assigned_samples


def _get_speaker_splits(session: Session, language: str) -> dict[str, set[Split]]:
    query = select(Segment.speaker, Segment.split).where(Segment.language == language).distinct()
    speaker_splits = defaultdict(set)
    for speaker, split in session.execute(query):
        if speaker and split and not is_local_label(speaker):
            speaker_splits[speaker].add(split)
    return speaker_splits
