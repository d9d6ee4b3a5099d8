"""A recording's whole transcript, as sent to the recording page. Positions are samples from its start."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session, selectinload

from annotate.corpus.channels import format_channel_number, label_channel_speaker, list_channel_recordings
from annotate.corpus.segments import get_segment, get_span
from annotate.corpus.transcripts import build_current_segment, get_current_text, get_open_alignment_issue
from annotate.review.leases import release_leases
from annotate.review.queue import OpenedSegment, open_segment
from annotate.workspace import Workspace
from earmark.formats.alignment_issues import AlignmentIssue
from earmark.formats.paragraphs import ParagraphItem, group_paragraphs
from earmark.transcript import Word
from storage.tables import Draft, Job, JobState, Recording, Segment, SegmentStatus

MAX_RECENT_RECORDINGS = 12


@dataclass(frozen=True)
class TranscriptRow:
    """One segment. Word times are omitted, because they are ten times the size of the text."""

    id: int
    recording_id: int
    key: str
    start: int
    end: int
    text: str
    status: SegmentStatus
    version: str | None
    language: str
    speaker: str | None
    alignment_issue: AlignmentIssue | None
    has_overlap: bool
    starts_paragraph: bool


@dataclass(frozen=True)
class RecordingHeading:
    """A recording's identity. The channels of a call share one, which has the ID of the first."""

    id: int
    name: str
    sample_count: int
    language: str
    channel_ids: list[int]


@dataclass(frozen=True)
class RecordingTranscript:
    """The active segments of all channels, in order of their start."""

    heading: RecordingHeading
    rows: list[TranscriptRow]
    has_running_job: bool

    def compute_digest(self) -> str:
        """Return a hash that changes whenever any field does."""
        return hashlib.sha256(repr(self).encode()).hexdigest()


@dataclass(frozen=True)
class SegmentWords:
    """The timed words of a segment's current text."""

    segment_id: int
    words: list[Word]


def load_transcript(workspace: Workspace, recording_id: int) -> RecordingTranscript:
    """Return the transcript of `recording_id`, which includes the other channel if it is part of a call."""
    with workspace.database.read() as session:
        channels = list_channel_recordings(session, recording_id)
        segments = _list_segments(session, channels)
        items = [
            ParagraphItem(
                get_span(segment),
                get_current_text(segment),
                label_channel_speaker(segment.speaker, segment.recording, channels),
            )
            for segment in segments
        ]
        job_query = select(Job.id).where(
            Job.recording_id.in_([channel.id for channel in channels]), Job.state == JobState.RUNNING
        )
        has_running_job = session.scalar(job_query.limit(1)) is not None
    start_indices = {paragraph.start for paragraph in group_paragraphs(items)}
    rows = [
        TranscriptRow(
            id=segment.id,
            recording_id=segment.recording_id,
            key=segment.key,
            start=segment.start,
            end=segment.end,
            text=item.text,
            status=segment.status,
            version=segment.version,
            language=segment.language,
            speaker=item.speaker,
            alignment_issue=get_open_alignment_issue(segment),
            has_overlap=segment.has_overlap,
            starts_paragraph=index in start_indices,
        )
        for index, (segment, item) in enumerate(zip(segments, items, strict=True))
    ]
    return RecordingTranscript(_build_heading(channels), rows, has_running_job)


def list_recent_recordings(workspace: Workspace) -> list[RecordingHeading]:
    """Return the newest recordings, with one item for each call."""
    query = select(Recording.id).order_by(Recording.id.desc()).limit(MAX_RECENT_RECORDINGS)
    with workspace.database.read() as session:
        headings = [
            _build_heading(list_channel_recordings(session, recording_id))
            for recording_id in session.scalars(query).all()
        ]
    return list({heading.id: heading for heading in headings}.values())


def list_segment_words(workspace: Workspace, segment_ids: Sequence[int]) -> list[SegmentWords]:
    """Return the timed words of those of `segment_ids` that exist."""
    query = select(Segment).where(Segment.id.in_(segment_ids)).options(selectinload(Segment.drafts))
    with workspace.database.read() as session:
        return [
            SegmentWords(segment.id, build_current_segment(segment).words)
            for segment in session.scalars(query)
        ]


def get_segment_start(workspace: Workspace, segment_id: int) -> int:
    """Return the first sample of `segment_id`, which may be superseded, as in an old link."""
    with workspace.database.read() as session:
        return get_segment(session, segment_id).start


def move_lease(workspace: Workspace, segment_id: int, client_id: str) -> OpenedSegment:
    """Open `segment_id` as the only lease of `client_id`, so that reading does not block other reviewers."""
    with workspace.database.write() as session:
        release_leases(session, client_id)
    return open_segment(workspace, segment_id, client_id)


def _list_segments(session: Session, channels: Sequence[Recording]) -> Sequence[Segment]:
    query = (
        select(Segment)
        .where(
            Segment.recording_id.in_([channel.id for channel in channels]),
            Segment.status != SegmentStatus.SUPERSEDED,
        )
        .order_by(Segment.start, Segment.id)
    )
    segments = session.scalars(query).all()
    # Only a segment outside review takes its text from a draft. This loads those drafts in a few statements.
    unqueued_query = query.where(Segment.status == SegmentStatus.NOT_QUEUED)
    session.scalars(unqueued_query.options(selectinload(Segment.drafts).defer(Draft.words))).all()
    return segments


def _build_heading(channels: Sequence[Recording]) -> RecordingHeading:
    first = channels[0]
    name = first.display_name
    return RecordingHeading(
        id=first.id,
        name=name.removesuffix(format_channel_number(1)) if len(channels) > 1 else name,
        sample_count=first.sample_count,
        language=first.language,
        channel_ids=[channel.id for channel in channels],
    )
