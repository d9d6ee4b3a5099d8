"""Conversion of a spool to an ordinary recording with its drafts, also after a killed process."""

import logging
import shutil
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from annotate.corpus.span_drafts import SpanDraft, store_span_drafts
from annotate.ingestion.recordings import ingest_files
from annotate.jobs.handlers.transcribe_job import TranscribeJobSpec
from annotate.jobs.repository import create_job
from annotate.jobs.runner import start_job
from annotate.live.spool import DIRECTORY_PREFIX, StreamSpool
from annotate.workspace import Workspace
from earmark.audio.samples import Span, to_seconds
from earmark.audio.segmentation import find_speech_segments
from earmark.audio.vad import WINDOW_SAMPLES
from earmark.errors import EarmarkError, summarize_error
from earmark.formats.manifest import ManifestEntry
from earmark.languages.registry import UNDETERMINED_LANGUAGE
from earmark.utils.progress import ignore_progress

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class StoredStream:
    """A stream's recording, and the job that adds its missing drafts."""

    recording_id: int
    job_id: str


class _AdmittedJobSpec(TranscribeJobSpec):
    """The job of a stream, which passed the workspace's limits when the stream started."""

    def stage_inputs(self, workspace: Workspace, job_id: str) -> None:
        """Do nothing, so that a full queue cannot refuse audio that was already received."""


def store_stream(workspace: Workspace, spool: StreamSpool, *, is_segmented: bool) -> StoredStream | None:
    """Store `spool` and delete it. Return None if it has no speech. After an error, it can be stored again.

    Unless `is_segmented`, the audio after the journal's last span is segmented first.
    """
    spool.finish_audio()
    info = spool.info
    spans = [record.span for record in spool.iter_records() if record.model is None]
    if not is_segmented:
        spans += _segment_remainder(spool, spans[-1].end if spans else 0)
    stored_stream = None
    if spans:
        recording_id = _ingest_spans(workspace, spool, spans)
        store_span_drafts(workspace, [recording_id], _iter_drafts(spool))
        spec = _AdmittedJobSpec(models=info.models, language=info.language, recordings=[recording_id])
        stored_stream = StoredStream(recording_id, create_job(workspace, spec, info.file_name))
        start_job(workspace, stored_stream.job_id)
    shutil.rmtree(spool.directory)
    return stored_stream


def recover_streams(workspace: Workspace) -> threading.Thread:
    """Store the spools that an earlier process left, on the returned thread. Call this before serving."""
    directories = list(workspace.inbox_directory.glob(f"{DIRECTORY_PREFIX}*"))
    thread = threading.Thread(target=_store_directories, args=(workspace, directories), name="live-recovery")
    thread.start()
    return thread


def _store_directories(workspace: Workspace, directories: Sequence[Path]) -> None:
    for directory in directories:
        try:
            store_stream(workspace, StreamSpool(directory), is_segmented=False)
        except (EarmarkError, OSError) as error:
            logger.warning("The live recording in %s was not stored: %s", directory, summarize_error(error))


def _segment_remainder(spool: StreamSpool, start: int) -> list[Span]:
    block_starts = range(start, spool.count_samples(), WINDOW_SAMPLES)
    if not block_starts:
        return []
    blocks = (spool.read_audio(Span(index, index + WINDOW_SAMPLES)) for index in block_starts)
    return [Span(start + span.start, start + span.end) for span in find_speech_segments(blocks)]


def _ingest_spans(workspace: Workspace, spool: StreamSpool, spans: Sequence[Span]) -> int:
    entries = [
        ManifestEntry(
            spool.audio_path,
            spool.info.file_name,
            offset_seconds=to_seconds(span.start),
            duration_seconds=to_seconds(span.sample_count),
            language=spool.info.language,
        )
        for span in spans
    ]
    (result,) = ingest_files(workspace, [(entries, ignore_progress)], reviewed=False)
    if result.recording_id is None:
        raise EarmarkError(" ".join(result.errors))
    return result.recording_id


def _iter_drafts(spool: StreamSpool) -> Iterator[SpanDraft]:
    language = spool.info.language or UNDETERMINED_LANGUAGE
    for record in spool.iter_records():
        if record.model is not None:
            yield SpanDraft(record.span, record.hypothesis, record.model, language, record.model_languages)
