"""Decoding, deduplicating and storing audio files."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from sqlalchemy import select
from sqlalchemy.orm import Session

from annotate.ingestion.calls import (
    compute_channel_hashes,
    format_channel_suffix,
    require_call_not_stored,
    split_imported_call,
)
from annotate.ingestion.repair import find_recording_to_repair, repair_stored_audio
from annotate.ingestion.results import ImportedSpan, IngestionResult, get_audio_name
from annotate.ingestion.segments import merge_imported_spans, update_exported_segment
from annotate.ingestion.spans import compute_imported_spans
from annotate.ingestion.updates import ImportState
from annotate.workspace import Workspace
from earmark.audio.source import AudioSource, open_audio
from earmark.audio.spool import MAX_IN_MEMORY_SAMPLES
from earmark.errors import AudioError
from earmark.formats.manifest import ManifestEntry
from earmark.languages.registry import UNDETERMINED_LANGUAGE
from earmark.utils.progress import ProgressCallback
from storage.cleanup import guard_new_audio
from storage.tables import Recording, Segment

MAX_FILES_PER_TRANSACTION = 25  # bounds how long reviewers' saves wait for the write lock
AUDIO_WRITER_THREAD_COUNT = 4
_RECORDING_DELETED_MESSAGE = "Its recording was deleted while it was being imported."

# Returns the entries to store for a decoded file, given those that were read for it.
type EntryAligner = Callable[
    [AudioSource, Sequence[ManifestEntry], ProgressCallback], Sequence[ManifestEntry]
]


@dataclass
class _PendingFile:
    """One audio file between decoding and commit."""

    entries: Sequence[ManifestEntry]
    on_progress: ProgressCallback
    is_reimport: bool  # a clip exported from this workspace, whose audio need not be decoded
    source: AudioSource | None = None  # set if the file has spans to store
    spans: list[ImportedSpan] = field(default_factory=list)
    stored_file_name: str | None = None  # set once its audio is in the audio store
    result: IngestionResult = field(default_factory=IngestionResult)
    second_channel: "_PendingFile | None" = None  # set if this is the first channel of a call
    # The content hashes of the same speech in another form: a downmix's channels, or a channel's downmix.
    alternative_hashes: list[str] = field(default_factory=list)


def ingest_files(
    workspace: Workspace,
    files: Iterable[tuple[Sequence[ManifestEntry], ProgressCallback]],
    *,
    reviewed: bool,
    align_entries: EntryAligner | None = None,
) -> Iterator[IngestionResult]:
    """Store audio files and their text, and yield one result per file. Repeating a call adds nothing.

    Each of `files` is the entries that refer to one audio file, and a callback for its decoding progress.
    If `reviewed` is set, their text is stored as corrections, and otherwise as drafts.
    A call with a speaker on each channel gives a recording and a result for each channel.
    """
    state = ImportState(reviewed)
    batch: list[_PendingFile] = []
    with guard_new_audio(workspace.database):
        for entries, on_progress in files:
            file = _prepare_file(workspace, entries, on_progress, align_entries)
            batch.append(file)
            if file.second_channel:
                batch.append(file.second_channel)
            batch_samples = sum(pending.source.sample_count for pending in batch if pending.source)
            if len(batch) >= MAX_FILES_PER_TRANSACTION or batch_samples > MAX_IN_MEMORY_SAMPLES:
                yield from _store_batch(workspace, batch, state)
                batch = []
        yield from _store_batch(workspace, batch, state)


def _prepare_file(
    workspace: Workspace,
    entries: Sequence[ManifestEntry],
    on_progress: ProgressCallback,
    align_entries: EntryAligner | None,
) -> _PendingFile:
    """Decode the audio file of `entries` if it is needed, and repair its stored audio if that is damaged."""
    with workspace.database.read() as session:
        exported_segment = _find_exported_segment(session, entries)
        damaged_recording = (
            find_recording_to_repair(workspace, exported_segment) if exported_segment else None
        )
    file = _PendingFile(entries, on_progress, is_reimport=bool(exported_segment) and not damaged_recording)
    if not file.is_reimport:
        with _record_audio_errors(file):
            source = _decode_file(workspace, file, align_entries)
            if message := repair_stored_audio(workspace, source, damaged_recording, on_progress):
                file.result.warnings.append(message)
    return file


def _find_exported_segment(session: Session, entries: Sequence[ManifestEntry]) -> Segment | None:
    """Return the stored segment from which the clip of `entries` was exported, if there is one."""
    key = entries[0].segment_key
    if len(entries) > 1 or not key:
        return None
    return session.scalar(select(Segment).where(Segment.key == key).order_by(Segment.id.desc()))


@contextmanager
def _record_audio_errors(file: _PendingFile) -> Iterator[None]:
    """Record an AudioError in the result of `file` and skip that file, so that the others continue."""
    try:
        yield
    except AudioError as error:
        file.source = None
        entry = file.entries[0]
        message = f"{get_audio_name(entry)}: {error}"
        if entry.source_location != get_audio_name(entry):
            message = f"{entry.source_location}: {message}"
        file.result.errors.append(message)
        file.result.skipped_entry_count = len(file.entries)


def _decode_file(workspace: Workspace, file: _PendingFile, align_entries: EntryAligner | None) -> AudioSource:
    entry = file.entries[0]
    needs_vad = not entry.text and entry.offset_seconds is None
    source = open_audio(
        entry.audio_path, workspace.settings.audio_limits, file.on_progress, run_vad=needs_vad
    )
    file.result.warnings.extend(f"{get_audio_name(entry)}: {warning}" for warning in source.warnings)
    if channels := split_imported_call(workspace, source, file.entries, file.on_progress):
        file.second_channel = _PendingFile(file.entries, file.on_progress, is_reimport=False)
        for channel_file, channel in zip((file, file.second_channel), channels, strict=True):
            channel_file.source = channel.source
            channel_file.alternative_hashes = [source.content_hash]
            channel_file.entries = [channel.entry]
            channel_file.spans = [ImportedSpan(span, channel.entry) for span in channel.spans]
            if message := repair_stored_audio(workspace, channel.source, None, file.on_progress):
                file.result.warnings.append(message)
        return source
    if align_entries:
        file.entries = align_entries(source, file.entries, file.on_progress)
    file.spans = compute_imported_spans(source, file.entries, file.result, file.on_progress)
    if file.spans:
        file.alternative_hashes = compute_channel_hashes(source, file.on_progress)
        file.source = source
    return source


def _store_batch(
    workspace: Workspace, batch: Sequence[_PendingFile], state: ImportState
) -> list[IngestionResult]:
    """Write the new audio, commit the batch in one transaction, and delete audio that no row references."""
    with workspace.database.read() as session:
        stored_hashes = set(_find_recordings_by_hash(session, batch))
    new_files = [file for file in batch if file.source and file.source.content_hash not in stored_hashes]
    referenced_file_names: set[str] = set()
    try:
        _write_audio_files(workspace, new_files)
        with workspace.database.write() as session:
            recordings_by_hash = _find_recordings_by_hash(session, batch)
            for file in batch:
                with _record_audio_errors(file):
                    _insert_file(session, file, recordings_by_hash, state)
            # Set before the commit, because KeyboardInterrupt can be raised after the commit has succeeded.
            referenced_file_names = {recording.file_name for recording in recordings_by_hash.values()}
    except Exception:  # unlike KeyboardInterrupt, this means that the transaction was rolled back
        referenced_file_names = set()
        raise
    finally:
        for file in batch:
            if file.stored_file_name and file.stored_file_name not in referenced_file_names:
                workspace.audio_store.delete_audio(file.stored_file_name)
    return [file.result for file in batch]


def _is_short(file: _PendingFile) -> bool:
    return file.source is not None and file.source.sample_count <= MAX_IN_MEMORY_SAMPLES


def _write_audio_files(workspace: Workspace, files: Sequence[_PendingFile]) -> None:
    if all(_is_short(file) for file in files):
        # Short files are written concurrently, because each one mostly waits for fsync.
        with ThreadPoolExecutor(AUDIO_WRITER_THREAD_COUNT) as executor:
            list(executor.map(partial(_write_audio_file, workspace), files))
    else:
        # A long file is written on this thread so that it can be cancelled.
        for file in files:
            _write_audio_file(workspace, file)


def _write_audio_file(workspace: Workspace, file: _PendingFile) -> None:
    source = file.source
    assert source is not None
    with _record_audio_errors(file):
        blocks = source.iter_blocks(None if _is_short(file) else file.on_progress)
        file.stored_file_name = workspace.audio_store.write_audio(blocks, source.peak_amplitude)


def _find_recordings_by_hash(session: Session, batch: Sequence[_PendingFile]) -> dict[str, Recording]:
    content_hashes = [file.source.content_hash for file in batch if file.source]
    query = select(Recording).where(Recording.content_hash.in_(content_hashes))
    return {recording.content_hash: recording for recording in session.scalars(query)}


def _insert_file(
    session: Session, file: _PendingFile, recordings_by_hash: dict[str, Recording], state: ImportState
) -> None:
    """Insert the rows for `file`, adding its recording to `recordings_by_hash` if it is new."""
    # Queried again, because an earlier file of this batch may have created the segment.
    exported_segment = _find_exported_segment(session, file.entries)
    if exported_segment is not None:
        file.result.recording_id = exported_segment.recording_id
        update_exported_segment(session, exported_segment, file.entries[0], state, file.result)
        return
    if file.is_reimport:
        raise AudioError(_RECORDING_DELETED_MESSAGE)
    if file.source is None:
        return
    recording = recordings_by_hash.get(file.source.content_hash)
    if recording is None:
        if file.stored_file_name is None:  # not written, because the recording existed at that time
            raise AudioError(_RECORDING_DELETED_MESSAGE)
        require_call_not_stored(session, file.alternative_hashes)
        recording = _create_recording(file.source, file.entries, file.stored_file_name)
        recordings_by_hash[recording.content_hash] = recording
        session.add(recording)
    merge_imported_spans(session, recording, file.spans, state, file.result)
    session.flush()
    file.result.recording_id = recording.id


def _create_recording(source: AudioSource, entries: Sequence[ManifestEntry], file_name: str) -> Recording:
    speakers = {entry.speaker for entry in entries}
    return Recording(
        file_name=file_name,
        # A name on disk can contain bytes that are not valid UTF-8.
        display_name=entries[0].audio_path.name.encode(errors="replace").decode()
        + format_channel_suffix(source),
        content_hash=source.content_hash,
        sample_count=source.sample_count,
        language=entries[0].language or UNDETERMINED_LANGUAGE,
        speaker=speakers.pop() if len(speakers) == 1 else None,
        model_names=[],
    )
