"""Transcription of one file through the shared scheduler and model cache, with nothing stored."""

import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from pathlib import Path

from annotate.jobs.context import CancellationToken, JobCancelledError, JobContext, ZeroGpuModels
from annotate.jobs.progress import JobProgress, JobProgressWriter
from annotate.jobs.scheduler import lower_thread_priority
from annotate.jobs.transcription import Clip, TranscriptionTask, run_transcription_tasks
from annotate.services import ProcessServices
from annotate.workspace import WorkspaceLimits
from earmark.audio.samples import Waveform
from earmark.diarization.diarizer import Diarizer
from earmark.errors import AudioError, EarmarkError, ModelError
from earmark.inference.model import AsrModel
from earmark.languages.registry import UNDETERMINED_LANGUAGE
from earmark.transcript import Hypothesis, Segment, Transcript
from earmark.transcription import SegmentedAudio, diarize_audio, segment_audio
from storage.glossary_store import GlossaryStore

SegmentsCallback = Callable[[list[Segment]], None]


@dataclass(frozen=True)
class FileTranscript(Transcript):
    """A transcript, and the length of its file."""

    sample_count: int = 0


def transcribe_file(
    services: ProcessServices,
    path: Path,
    model_name: str,
    language: str | None,
    *,
    limits: WorkspaceLimits,
    glossary_store: GlossaryStore | None = None,
    zero_gpu_models: ZeroGpuModels | None = None,
    diarize: bool = False,
    on_segments: SegmentsCallback | None = None,
    is_cancelled: Callable[[], bool] | None = None,
) -> FileTranscript:
    """Transcribe `path`, queued with the stored jobs, and block until the transcript is complete.

    After each batch, `on_segments` receives all segments so far. `is_cancelled` is polled between batches.
    """
    model_name = services.catalog.resolve_model(model_name).name
    services.scheduler.check_capacity(limits.max_active_jobs)
    context = JobContext(
        job_id=uuid.uuid4().hex,
        services=services,
        limits=limits,
        progress_writer=JobProgressWriter(JobProgress()),
        cancellation_token=CancellationToken(services.shutdown_event, is_cancelled),
        zero_gpu_models=zero_gpu_models or {},
    )

    def run_as_active_job() -> FileTranscript:
        services.scheduler.active_jobs[context.job_id] = threading.current_thread()
        try:
            audio = _segment_file(context, path)
            if diarize and audio.spans and not audio.channel_sources:
                audio = _diarize_file(context, audio)
            return _transcribe_audio(
                context, audio, model_name, language or UNDETERMINED_LANGUAGE, glossary_store, on_segments
            )
        except JobCancelledError:
            raise EarmarkError("The server is shutting down. Please try again later.") from None
        finally:
            services.scheduler.release_locks(context.job_id)
            del services.scheduler.active_jobs[context.job_id]

    # A separate thread, because the web server reuses the calling thread and a lowered priority is permanent.
    with ThreadPoolExecutor(1, f"job-{context.job_id}", initializer=lower_thread_priority) as executor:
        return executor.submit(copy_context().run, run_as_active_job).result()


@dataclass(frozen=True)
class _FileClip(Clip):
    span_index: int


class _FileTranscriptionTask(TranscriptionTask[_FileClip]):
    """Reads clips from a decoded file, and collects the results in memory."""

    def __init__(
        self,
        context: JobContext,
        model_name: str,
        audio: SegmentedAudio,
        language: str,
        glossary_store: GlossaryStore | None,
        on_segments: SegmentsCallback | None,
    ) -> None:
        self._on_segments = on_segments
        self.segments: list[Segment] = []
        self._audio = audio
        clips = [_FileClip(span, language, index) for index, span in enumerate(audio.spans)]
        super().__init__(context, model_name, clips, glossary_store)

    def iter_waveforms(self, clips: Sequence[_FileClip]) -> Iterator[Waveform]:
        yield from self._audio.iter_clips([clip.span_index for clip in clips])

    def store_hypotheses(
        self, clips: Sequence[_FileClip], hypotheses: Sequence[Hypothesis], model: AsrModel
    ) -> None:
        for clip, hypothesis in zip(clips, hypotheses, strict=True):
            self.segments.append(self._audio.create_segment(clip.span_index, hypothesis))
        if self._on_segments:
            self._on_segments(self.segments)


def _segment_file(context: JobContext, path: Path) -> SegmentedAudio:
    try:
        audio = segment_audio(
            path, context.services.settings.audio_limits, on_progress=context.create_decoding_callback()
        )
    except AudioError as error:
        raise AudioError(f"{path.name}: {error}") from error
    context.services.scheduler.decoding_lock.release(context.job_id)
    return audio


def _diarize_file(context: JobContext, audio: SegmentedAudio) -> SegmentedAudio:
    diarizer = Diarizer(context.services.settings.speaker_model, lambda _event: context.send_heartbeat())
    if diarizer.warnings:  # without an embedding model, the turns would have no labels
        raise ModelError(" ".join(diarizer.warnings))
    audio = diarize_audio(audio, diarizer, on_progress=context.start_diarization(audio.source.sample_count))
    context.services.scheduler.inference_lock.release(context.job_id)
    return audio


def _transcribe_audio(
    context: JobContext,
    audio: SegmentedAudio,
    model_name: str,
    language: str,
    glossary_store: GlossaryStore | None,
    on_segments: SegmentsCallback | None,
) -> FileTranscript:
    task = _FileTranscriptionTask(context, model_name, audio, language, glossary_store, on_segments)
    run_transcription_tasks(context, [task])
    model_progress = context.progress_writer.get_model_progress(model_name)
    if model_progress.error:
        raise EarmarkError(model_progress.error)
    config = model_progress.inference_configs.get(language)  # None if the file has no speech
    warnings = (*audio.source.warnings, *context.progress.warnings)
    compute_type = config.compute_type if config else None
    return FileTranscript(task.segments, warnings, compute_type, audio.source.sample_count)
