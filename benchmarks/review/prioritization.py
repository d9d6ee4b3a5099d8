"""How well uncertainty sampling moves draft errors to the front of the review queue."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sqlalchemy import delete, select

from annotate.ingestion.recordings import ingest_files
from annotate.jobs.handlers.draft_job import DraftJobSpec
from annotate.jobs.repository import create_job
from annotate.jobs.runner import run_job
from annotate.review.enqueue import enqueue_recordings
from annotate.review.queue import LeaseRequest, QueueOrder, lease_segments
from annotate.review.views import SegmentView
from annotate.workspace import Workspace
from benchmarks.harness import Results, read_utterances
from benchmarks.review.seed_database import create_temporary_workspace
from earmark.evaluation.metrics import compute_edit_distance
from earmark.formats.manifest import ManifestEntry, Split
from earmark.languages.registry import get_language
from earmark.utils.progress import ignore_progress
from storage.tables import Draft, Segment

DATASET_NAMES = ("en-librispeech-other", "en-speechocean")
# The first model's drafts are scored. The second only contributes its disagreement to the priority.
MODEL_ADDED_BY_CONDITION = {"one_model": "wav2vec2-english", "two_models": "whisper-tiny"}
REVIEWED_FRACTION = 0.2  # Of the training audio.


class _ScoredSegment(NamedTuple):
    error_count: int
    sample_count: int


def measure_prioritization() -> Results:
    """Return the lift of the priority order on each dataset, scoring drafts against the references."""
    return {name: _measure_dataset(read_utterances(name)) for name in DATASET_NAMES}


def _measure_dataset(entries: Sequence[ManifestEntry]) -> dict[str, float]:
    lifts = {}
    with create_temporary_workspace() as workspace:
        references = _import_training_audio(workspace, entries)
        for condition, model_name in MODEL_ADDED_BY_CONDITION.items():
            spec = DraftJobSpec(recording_ids=list(references), models=[model_name])
            status = run_job(workspace, create_job(workspace, spec, condition))
            if status.failures:
                raise RuntimeError(f"Drafting with {model_name} failed: {status.failures}")
            scored_segments = [
                _score_segment(segment, references[segment.recording_id])
                for segment in _list_queued_segments(workspace)
            ]
            lifts[condition] = _compute_lift(scored_segments)
    oracle_order = sorted(scored_segments, key=lambda segment: -segment.error_count / segment.sample_count)
    return lifts | {"oracle": _compute_lift(oracle_order)}


def _import_training_audio(workspace: Workspace, entries: Sequence[ManifestEntry]) -> dict[int, str]:
    """Enqueue the training `entries` without their text, and return each recording ID's reference."""
    files = [
        ([replace(entry, split=Split.TRAIN)], ignore_progress)
        for entry in entries
        if entry.split in (None, Split.TRAIN)
    ]
    list(ingest_files(workspace, files, reviewed=False))
    with workspace.database.write() as session:
        query = select(Segment.recording_id, Draft.text).join(Segment.drafts)
        references = dict(session.execute(query).tuples().all())
        session.execute(delete(Draft))  # The references must not influence the priority.
    enqueue_recordings(workspace, list(references))
    return references


def _list_queued_segments(workspace: Workspace) -> list[SegmentView]:
    """Lease the whole queue, in priority order."""
    segments: list[SegmentView] = []
    while True:
        held_ids = [segment.id for segment in segments]
        request = LeaseRequest("client", "en", QueueOrder.PRIORITY, count=20, held_segment_ids=held_ids)
        leased_segments = lease_segments(workspace, "reviewer", request).segments
        if not leased_segments:
            return segments
        segments += leased_segments


def _score_segment(segment: SegmentView, reference: str) -> _ScoredSegment:
    distance = compute_edit_distance(reference, segment.text, get_language("en"))
    return _ScoredSegment(distance.edit_count, segment.end - segment.start)


def _compute_lift(segments: Sequence[_ScoredSegment]) -> float:
    """Return the fraction of all errors in the first REVIEWED_FRACTION of audio, over REVIEWED_FRACTION."""
    cumulative_errors, cumulative_samples = np.cumsum([(0, 0), *segments], axis=0).T
    found_errors = np.interp(
        REVIEWED_FRACTION * cumulative_samples[-1], cumulative_samples, cumulative_errors
    )
    return round(float(found_errors / cumulative_errors[-1] / REVIEWED_FRACTION), 2)
