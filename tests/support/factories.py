"""Factories for audio files, manifests and workspace contents."""

import json

import numpy as np
import soundfile
from sqlalchemy import select
from sqlalchemy.orm import selectinload

from annotate.jobs.handlers.import_job import ImportJobSpec
from annotate.jobs.handlers.transcribe_job import TranscribeJobSpec
from annotate.jobs.repository import create_job
from annotate.jobs.runner import run_job
from annotate.review import queue
from annotate.review.boundaries import SegmentEdit
from annotate.review.submissions import ReviewSubmission, submit_reviews
from earmark.audio.samples import SAMPLE_RATE
from earmark.transcription import EXAMPLE_AUDIO_PATH
from storage.tables import Segment, SegmentStatus


def write_speech(path, repeat_count=1, seed=0):
    """Write the three example sentences `repeat_count` times. Each `seed` gives a different content hash."""
    speech, _ = soundfile.read(EXAMPLE_AUDIO_PATH, dtype="float32")
    waveform = np.tile(np.pad(speech, (0, 2 * SAMPLE_RATE)), repeat_count)
    soundfile.write(path, waveform * (0.9 - seed / 1000), SAMPLE_RATE)
    return path


def write_noise(path, seconds, seed):
    """Write `seconds` of Gaussian noise, and return `path`."""
    waveform = np.random.default_rng(seed).normal(0, 0.05, round(seconds * SAMPLE_RATE))
    soundfile.write(path, waveform, SAMPLE_RATE)
    return path


def write_manifest(path, rows):
    """Write `rows` as JSON lines, and return `path`."""
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), encoding="utf-8")
    return path


def write_clip_dataset(directory, texts, seed=0, **columns):
    """Write one second of noise for each of `texts`, and return the path of their manifest."""
    directory.mkdir(exist_ok=True)
    rows = []
    for index, text in enumerate(texts):
        clip_path = write_noise(directory / f"{index}.wav", 1, 1000 * seed + index)
        rows.append({"audio_filepath": clip_path.name, "text": text, **columns})
    return write_manifest(directory / "manifest.jsonl", rows)


def import_files(workspace, *paths, **spec_fields):
    """Run an import job on `paths` in this thread, and return its final JobStatus."""
    spec = ImportJobSpec(paths=[str(path) for path in paths], **spec_fields)
    return run_job(workspace, create_job(workspace, spec))


def transcribe_file(workspace, path, **spec_fields):
    """Run a transcription job on `path` in this thread, and return its final JobStatus."""
    spec = TranscribeJobSpec(paths=[str(path)], **spec_fields)
    return run_job(workspace, create_job(workspace, spec))


def create_recording_in_review(
    workspace, directory, repeat_count=1, models=("fake",), language="en", name="talk.wav", seed=0
):
    """Import speech and return all segments. It is all in train, so that any neighbors can be merged."""
    audio_path = write_speech(directory / name, repeat_count, seed)
    rows = [{"audio_filepath": audio_path.name, "split": "train"}]
    manifest_path = write_manifest(directory / "talk.jsonl", rows)
    status = import_files(workspace, manifest_path, models=list(models), language=language)
    assert not status.failures, status.failures
    return list_segments(workspace)


def list_segments(workspace, include_superseded=False):
    """Return the segments in recording and time order, with their drafts and recordings loaded."""
    query = select(Segment).options(selectinload(Segment.drafts), selectinload(Segment.recording))
    if not include_superseded:
        query = query.where(Segment.status != SegmentStatus.SUPERSEDED)
    with workspace.database.read() as session:
        return list(session.scalars(query.order_by(Segment.recording_id, Segment.start, Segment.id)))


def lease_segments(workspace, client_id="tab", reviewer="first", language="en", **request_fields):
    """Request segments from the review queue, and return the LeaseResult."""
    return queue.lease_segments(
        workspace, reviewer, queue.LeaseRequest(client_id, language, **request_fields)
    )


def create_segment_edit(segment, text, client_id="tab"):
    """Return the edit of a client that has `segment` open with unsaved `text`."""
    return SegmentEdit(segment.id, segment.version, text, client_id)


def submit_review(workspace, segment_id, text, action="accept", reviewer="first", **submission_fields):
    """Submit a decision based on the segment's current version, and assert that it is saved."""
    with workspace.database.read() as session:
        base_version = session.get_one(Segment, segment_id).version
    submission = ReviewSubmission(
        idempotency_key=f"{segment_id}/{base_version}",
        segment_id=segment_id,
        base_version=base_version,
        action=action,
        text=text,
        **submission_fields,
    )
    (result,) = submit_reviews(workspace, reviewer, [submission])
    assert result.conflict is None, result.conflict
