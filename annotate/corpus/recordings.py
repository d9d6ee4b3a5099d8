"""Listing, updating and deleting recordings, and reading their audio."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from sqlalchemy import func, insert, select
from sqlalchemy.orm import Session

from annotate.corpus.export import delete_dataset_archives
from annotate.corpus.library_query import (
    ProgressFilter,
    RecordingQuery,
    build_progress_filter,
    find_recordings,
    list_speaker_names,
)
from annotate.corpus.segments import get_recording, get_span, list_active_segments, set_recording_language
from annotate.jobs.repository import list_upload_paths
from annotate.training.run_usage import AffectedRun, list_affected_runs, purge_deleted_clips
from annotate.workspace import Workspace
from earmark.audio.flac import encode_flac
from earmark.audio.loudness import normalize_loudness
from earmark.audio.samples import Span
from earmark.errors import EarmarkError
from earmark.formats.document import convert_to_single_line
from earmark.languages.registry import get_language
from storage.tables import DECIDED_STATUSES, TRIGRAM_INDEX, Recording, Segment, SegmentStatus, SegmentTotals

PAGE_SIZE = 50
MAX_SELECTION_SIZE = 5000  # recordings that one request may download or delete
MAX_NAME_CHARACTERS = 255


@dataclass(frozen=True)
class RecordingSummary:
    """A recording and its review progress. The last five fields count active segments."""

    id: int
    name: str
    sample_count: int
    language: str
    speaker: str | None
    speaker_names: list[str]  # of its segments
    created_at: float
    is_audio_missing: bool
    segment_count: int
    completed_count: int
    unreviewed_count: int
    flagged_count: int
    sent_back_count: int


@dataclass(frozen=True)
class RecordingPage:
    """One page of recordings. `offset` is the index of its first among the `total_count` matches."""

    recordings: list[RecordingSummary]
    offset: int
    total_count: int


@dataclass(frozen=True)
class DeletionPreview:
    """What deleting some recordings would destroy."""

    completed_count: int  # segments
    affected_runs: list[AffectedRun]


@dataclass(frozen=True)
class ClipLocation:
    """The stored audio from which a clip was exported."""

    recording_id: int
    span: Span


def list_recordings(
    workspace: Workspace, query: RecordingQuery | None = None, offset: int = 0
) -> RecordingPage:
    """Return the page of matches of `query` that starts at `offset`, or else the last page."""
    query = query or RecordingQuery()
    with workspace.database.read() as session:
        page_ids, total_count = find_recordings(workspace, session, query, offset, PAGE_SIZE)
        if offset > 0 and not page_ids:  # for example, after the last page was deleted
            offset = max(0, total_count - 1) // PAGE_SIZE * PAGE_SIZE
            page_ids, _ = find_recordings(workspace, session, query, offset, PAGE_SIZE)
        recordings = list(session.scalars(select(Recording).where(Recording.id.in_(page_ids))))
        recordings.sort(key=lambda recording: page_ids.index(recording.id))
        return RecordingPage(_summarize_recordings(workspace, session, recordings), offset, total_count)


def select_recordings(workspace: Workspace, query: RecordingQuery) -> dict[int, str]:
    """Return the language code, by recording ID, of the first MAX_SELECTION_SIZE matches of `query`."""
    with workspace.database.read() as session:
        recording_ids, _ = find_recordings(workspace, session, query, 0, MAX_SELECTION_SIZE)
        statement = select(Recording.id, Recording.language).where(Recording.id.in_(recording_ids))
        return {row.id: row.language for row in session.execute(statement)}


def _summarize_recordings(
    workspace: Workspace, session: Session, recordings: Sequence[Recording]
) -> list[RecordingSummary]:
    is_listed = Segment.recording_id.in_([recording.id for recording in recordings])
    speaker_names = list_speaker_names(session, is_listed)
    query = (
        select(
            Segment.recording_id,
            func.count().filter(Segment.status != SegmentStatus.SUPERSEDED),
            func.count().filter(Segment.status.in_(DECIDED_STATUSES)),
            func.count().filter(Segment.status == SegmentStatus.UNREVIEWED),
            func.count().filter(build_progress_filter(ProgressFilter.FLAGGED)),
            func.count().filter(build_progress_filter(ProgressFilter.SENT_BACK)),
        )
        .where(is_listed)
        .group_by(Segment.recording_id)
    )
    counts_by_recording = {recording_id: counts for recording_id, *counts in session.execute(query)}
    summaries = []
    for recording in recordings:
        counts = counts_by_recording.get(recording.id, [0] * 5)
        segment_count, completed_count, unreviewed_count, flagged_count, sent_back_count = counts
        summaries.append(
            RecordingSummary(
                id=recording.id,
                name=recording.display_name,
                sample_count=recording.sample_count,
                language=recording.language,
                speaker=recording.speaker,
                speaker_names=speaker_names.get(recording.id, []),
                created_at=recording.created_at,
                is_audio_missing=not workspace.audio_store.has_audio(recording),
                segment_count=segment_count,
                completed_count=completed_count,
                unreviewed_count=unreviewed_count,
                flagged_count=flagged_count,
                sent_back_count=sent_back_count,
            )
        )
    return summaries


def list_stored_languages(workspace: Workspace) -> list[str]:
    """Return the codes of the languages that have stored segments."""
    query = select(SegmentTotals.language).where(SegmentTotals.segment_count > 0).distinct()
    with workspace.database.read() as session:
        return list(session.scalars(query))


def list_languages(workspace: Workspace) -> dict[str, str]:
    """Return the name, by code, of each language that has normalization rules or stored segments."""
    codes = [*workspace.languages.list_languages(), *list_stored_languages(workspace)]
    return {code: workspace.languages.load_language_or_default(code).name for code in codes}


def update_recording(workspace: Workspace, recording_id: int, language: str, speaker: str | None) -> str:
    """Set a recording's `language` (a name or code) and `speaker`, and return the language code.

    Segments that have a different language or speaker of their own keep it. Splits never change.
    """
    with workspace.database.write() as session:
        recording = get_recording(session, recording_id)
        set_recording_language(session, recording, get_language(language).code)
        _set_recording_speaker(session, recording, speaker)
    return recording.language


def rename_recording(workspace: Workspace, recording_id: int, name: str) -> str:
    """Set a recording's display name to `name` as a single line, and return the stored name."""
    name = convert_to_single_line(name)
    if not 0 < len(name) <= MAX_NAME_CHARACTERS:
        raise EarmarkError(f"A name must have 1 to {MAX_NAME_CHARACTERS} characters, not {len(name)}.")
    with workspace.database.write() as session:
        get_recording(session, recording_id).display_name = name
    return name


def _set_recording_speaker(session: Session, recording: Recording, speaker: str | None) -> None:
    if speaker == recording.speaker:
        return
    for segment in list_active_segments(session, recording.id):
        if segment.speaker in (recording.speaker, None):
            segment.speaker = speaker
    recording.speaker = speaker


def preview_deletion(workspace: Workspace, recording_ids: Collection[int]) -> DeletionPreview:
    """Return the reviewed work and the training runs that deleting `recording_ids` would destroy."""
    query = select(func.count()).where(
        Segment.recording_id.in_(recording_ids), Segment.status.in_(DECIDED_STATUSES)
    )
    with workspace.database.read() as session:
        completed_count = session.execute(query).scalar_one()
    return DeletionPreview(completed_count, list_affected_runs(workspace, recording_ids))


def delete_recordings(workspace: Workspace, recording_ids: Collection[int]) -> None:
    """Delete the audio, drafts and revisions of `recording_ids`, and every copy of them in the workspace.

    The rows are deleted in one transaction, so nothing is deleted if one recording does not exist.
    """
    with workspace.database.write() as session:
        recordings = [get_recording(session, recording_id) for recording_id in set(recording_ids)]
        upload_paths = [path for recording in recordings for path in list_upload_paths(session, recording.id)]
        segment_keys = set(
            session.scalars(select(Segment.key).where(Segment.recording_id.in_(recording_ids)))
        )
        for recording in recordings:
            session.delete(recording)
        session.flush()
        # FTS5 keeps the trigrams of deleted rows until the index is optimized.
        session.execute(insert(TRIGRAM_INDEX).values(trigrams="optimize"))
    for recording in recordings:
        workspace.audio_store.delete_audio(recording.file_name)
    for upload_path in upload_paths:
        upload_path.unlink(missing_ok=True)
    delete_dataset_archives(workspace)
    purge_deleted_clips(workspace, segment_keys)
    workspace.database.truncate_wal()


def read_clip_flac(workspace: Workspace, recording_id: int, span: Span) -> bytes:
    """Return exactly the samples of `span` as loudness-normalized FLAC, so that a browser need not seek."""
    with workspace.database.read() as session:
        recording = get_recording(session, recording_id)
    if not 0 <= span.start < span.end <= recording.sample_count:
        raise EarmarkError(
            f"Samples {span.start} to {span.end} are outside the recording, "
            f"which has {recording.sample_count} samples."
        )
    waveform = normalize_loudness(workspace.audio_store.read_recording_clip(recording, span))
    clipping_factor = np.abs(waveform).max(initial=1)  # above 1 only if normalization would clip
    return encode_flac(waveform / clipping_factor)


def locate_clip(workspace: Workspace, key: str) -> ClipLocation:
    """Return the location of the exported clip whose ID is `key`."""
    with workspace.database.read() as session:
        segment = session.scalar(select(Segment).where(Segment.key == key))
        if segment is None:
            raise EarmarkError("This clip's recording is not stored here.")
        return ClipLocation(segment.recording_id, get_span(segment))
