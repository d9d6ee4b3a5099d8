"""Batch-by-batch transcription through the shared scheduler and model cache, independent of storage."""

import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby, islice

from annotate.jobs.context import JobCancelledError, JobContext
from annotate.jobs.gpu_call_group import GpuRequest
from annotate.jobs.progress import JobStage, ModelProgress, ModelStage
from annotate.jobs.zero_gpu import MAX_CALL_SAMPLES, BatchInput, BatchOutputs
from earmark.audio.samples import Span, Waveform, to_samples, to_seconds
from earmark.errors import EarmarkError, ModelError
from earmark.inference.batching import (
    MAX_BATCH_CLIPS,
    MAX_GPU_BATCH_SAMPLES,
    iter_window_batches,
    iter_windows,
)
from earmark.inference.calibration import PrecisionCalibrator
from earmark.inference.model import AsrModel, DeviceUnavailableError
from earmark.languages.registry import UNDETERMINED_LANGUAGE
from earmark.models.base import FLOAT32_CONFIG, InferenceConfig
from earmark.transcript import Hypothesis
from earmark.utils.prefetch import iter_prefetched
from earmark.utils.progress import ProgressEvent, ProgressStage
from storage.glossary_store import GlossaryStore

# Results appear, cancellation takes effect and other jobs run only between batches, so a CPU's are small.
MAX_LOCAL_BATCH_CLIPS = 8
MAX_LOCAL_BATCH_SAMPLES = to_samples(120)  # four of Whisper's windows
# After an evicted model is reloaded, its time slice lasts this many times the load time. Otherwise models
# that do not fit in memory together would be reloaded for every batch.
RELOAD_TIME_SLICE_FACTOR = 5
DOWNLOAD_POLL_INTERVAL_SECONDS = 0.05


@dataclass(frozen=True)
class Clip:
    """A span of audio, and the language code to transcribe it in."""

    span: Span
    language: str


class TranscriptionTask[ClipT: Clip](ABC):
    """One model's part of a job. Subclasses read the audio of `clips` and store the results."""

    def __init__(
        self,
        context: JobContext,
        model_name: str,
        clips: Sequence[ClipT],
        glossary_store: GlossaryStore | None,
    ) -> None:
        self.context = context
        self.model_name = model_name
        self.remaining_samples = sum(clip.span.sample_count for clip in clips)
        self.download_thread = threading.Thread(target=self._download_model, name=f"download-{model_name}")
        self._glossary_store = glossary_store
        self.uses_zero_gpu = model_name in context.zero_gpu_models
        self._calibrator: PrecisionCalibrator | None = None
        self._total_clip_count = len(clips)
        self._completed_clip_count = 0
        self._audio_seconds = 0.0
        self._inference_seconds = 0.0
        self._window_samples = 0  # until the model is loaded
        self._is_on_local_gpu = False
        self._queue_batches(clips)

    @property
    def is_finished(self) -> bool:
        """Whether every clip is transcribed, or the model has failed."""
        return not self._batches

    @abstractmethod
    def iter_waveforms(self, clips: Sequence[ClipT]) -> Iterator[Waveform]:
        """Yield the audio of `clips` in order. This must be a generator, so that it reads on demand."""

    @abstractmethod
    def store_hypotheses(
        self, clips: Sequence[ClipT], hypotheses: Sequence[Hypothesis], model: AsrModel
    ) -> None:
        """Store the results of one batch."""

    def get_recording_key(self, clip: ClipT) -> Hashable:
        """Return a value that only clips of one recording share. By default, there is one recording."""
        return None

    def run_time_slice(self) -> None:
        """Process one batch, or several after a reload. A model's failure ends only its own task."""
        try:
            model, load_seconds = self._acquire_model()
            self._adopt_batch_limits(model)
            end_time = time.monotonic()
            if self._completed_clip_count > 0 or self._calibrator:  # any load was a reload after eviction
                end_time += RELOAD_TIME_SLICE_FACTOR * load_seconds
            self._process_next_batch(model)
            while not self.is_finished and time.monotonic() < end_time:
                self._process_next_batch(model)
        except ModelError as error:
            # Evicted, so that the next job reloads the model from its files.
            self.context.services.model_cache.evict_model(self.model_name)
            self._record_failure(error)
        except EarmarkError as error:
            self._record_failure(error)

    def read_gpu_batches(self, model: AsrModel, max_samples: int) -> list[BatchInput]:
        """Read the next batches for a ZeroGPU call, until they hold `max_samples`."""
        self._adopt_batch_limits(model)
        inputs = []
        try:
            for batch in self._batches:
                self._record_inference_config(batch[0].language, FLOAT32_CONFIG)
                inputs.append(self._read_batch(model, FLOAT32_CONFIG, batch))
                max_samples -= sum(map(_count_samples, batch))
                if max_samples <= 0:
                    break
        except EarmarkError as error:
            self._record_failure(error)
            return []
        self._report_stage(ModelStage.TRANSCRIBING, self._completed_clip_count, self._total_clip_count)
        return inputs

    def store_gpu_outputs(self, model: AsrModel, outputs: BatchOutputs) -> None:
        """Store the results of the batches that `read_gpu_batches` returned."""
        self._inference_seconds += outputs.inference_seconds
        try:
            for hypotheses in outputs.hypotheses:
                self._complete_batch(hypotheses, model)
            if outputs.error:
                raise ModelError(outputs.error)
        except EarmarkError as error:
            self._record_failure(error)

    def fall_back_to_cpu(self, error: DeviceUnavailableError) -> None:
        """Queue the remaining clips for the model cache, after `error` ended a ZeroGPU call."""
        self.context.progress.warnings.append(f"{self.model_name} continues without the GPU: {error}")
        self.uses_zero_gpu = False
        self._queue_batches(self._list_remaining_clips())

    def _acquire_model(self) -> tuple[AsrModel, float]:
        """Return the model and the seconds spent loading it. It is not retained, so eviction frees it."""
        model_cache = self.context.services.model_cache
        if model_cache.is_loaded(self.model_name):
            return model_cache.get_model(self.model_name), 0.0
        start_time = time.monotonic()
        model = model_cache.get_model(self.model_name, self._report_model_event)
        config = self._get_model_progress().inference_configs.get(self._batches[0][0].language)
        if config and model.supports_config(config):
            model.retain_variant(config)  # releases the float32 weights
        return model, time.monotonic() - start_time

    def _adopt_batch_limits(self, model: AsrModel) -> None:
        is_on_local_gpu = model.is_on_gpu and not self.uses_zero_gpu
        if (model.window_samples, is_on_local_gpu) != (self._window_samples, self._is_on_local_gpu):
            self._is_on_local_gpu = is_on_local_gpu
            self._window_samples = model.window_samples
            self._queue_batches(self._list_remaining_clips())

    def _iter_windows(self, clips: Iterable[ClipT]) -> Iterator[list[ClipT]]:
        return iter_windows(clips, _count_samples, self._window_samples, self.get_recording_key)

    def _queue_batches(self, clips: Sequence[ClipT]) -> None:
        self._batches: deque[list[ClipT]] = deque()
        for _, language_clips in groupby(clips, lambda clip: clip.language):
            windows = self._iter_windows(language_clips)
            if self.uses_zero_gpu:  # full batches, because GPU time counts against the visitor's quota
                batches = iter_window_batches(windows, _count_samples)
            else:
                batches = iter_window_batches(
                    windows,
                    _count_samples,
                    max_clips=MAX_BATCH_CLIPS if self._is_on_local_gpu else MAX_LOCAL_BATCH_CLIPS,
                    max_samples=MAX_GPU_BATCH_SAMPLES if self._is_on_local_gpu else MAX_LOCAL_BATCH_SAMPLES,
                    first_batch_clips=1,
                )
            self._batches.extend(list(chain.from_iterable(batch)) for batch in batches)
        self._waveforms = self.iter_waveforms(clips)
        if self._is_on_local_gpu:  # reading a batch takes about as long as transcribing it
            self._waveforms = iter_prefetched(self._waveforms, 2 * MAX_BATCH_CLIPS)

    def _list_remaining_clips(self) -> list[ClipT]:
        return list(chain.from_iterable(self._batches))

    def _process_next_batch(self, model: AsrModel) -> None:
        """Transcribe the next batch, or run one calibration step if its language has no compute type yet."""
        batch = self._batches[0]
        config = self._resolve_inference_config(model, batch[0].language)
        if config is None:
            self._report_stage(ModelStage.CALIBRATING)
            return
        inputs = self._read_batch(model, config, batch)
        start_time = time.perf_counter()
        hypotheses = model.transcribe_windows(inputs.windows, config, inputs.language, inputs.glossary)
        self._inference_seconds += time.perf_counter() - start_time
        self._complete_batch(hypotheses, model)

    def _complete_batch(self, hypotheses: Sequence[Hypothesis], model: AsrModel) -> None:
        """Store the `hypotheses` of the next batch, and report the progress."""
        batch = self._batches[0]
        self._audio_seconds += to_seconds(sum(map(_count_samples, batch)))
        speed = self._audio_seconds / self._inference_seconds
        self._set_model_progress(replace(self._get_model_progress(), speed=speed))
        self.store_hypotheses(batch, hypotheses, model)
        self._batches.popleft()
        self._completed_clip_count += len(batch)
        self.remaining_samples -= sum(map(_count_samples, batch))
        stage = ModelStage.IDLE if self.is_finished else ModelStage.TRANSCRIBING
        self._report_stage(stage, self._completed_clip_count, self._total_clip_count)

    def _resolve_inference_config(self, model: AsrModel, language: str) -> InferenceConfig | None:
        """Return the job's one config for this model and `language`, or None while calibration continues."""
        stored_config = self._get_model_progress().inference_configs.get(language)
        if stored_config and model.supports_config(stored_config):
            return stored_config

        if self._calibrator is None:
            clips = [clip for clip in self._list_remaining_clips() if clip.language == language]
            self._calibrator = PrecisionCalibrator({_to_model_language(language): self.iter_waveforms(clips)})
        config = self._calibrator.run_step(model)
        if config is None:
            return None
        self._calibrator = None
        self._record_inference_config(language, config)
        return config

    def _record_inference_config(self, language: str, config: InferenceConfig) -> None:
        model_progress = self._get_model_progress()
        stored_config = model_progress.inference_configs.get(language)
        if stored_config == config:
            return
        if stored_config:
            self.context.progress.warnings.append(
                f"{self.model_name} started this job in {stored_config}, which is unavailable on this "
                f"device. The remaining segments use {config}."
            )
        inference_configs = model_progress.inference_configs | {language: config}
        self._set_model_progress(replace(model_progress, inference_configs=inference_configs))
        # Saved before the first result, so that a resumed job uses the same config.
        self.context.progress_writer.save_now()

    def _read_batch(self, model: AsrModel, config: InferenceConfig, batch: Sequence[ClipT]) -> BatchInput:
        language = batch[0].language
        windows = [list(islice(self._waveforms, len(window))) for window in self._iter_windows(batch)]
        glossary = None
        if self._glossary_store:  # loaded for each batch, so that an edit applies to a running job
            glossary = self._glossary_store.load_glossary(language, model.spec.languages)
        return BatchInput(windows, config, _to_model_language(language), glossary)

    def _download_model(self) -> None:
        # The job's own thread sees the same cancellation.
        with suppress(JobCancelledError):
            try:
                self.context.services.model_cache.download_model(self.model_name, self._report_model_event)
                self._report_stage(ModelStage.QUEUED)
            except EarmarkError as error:
                self._record_failure(error)

    def _report_model_event(self, event: ProgressEvent) -> None:
        if event.stage == ProgressStage.DOWNLOADING_MODEL:
            self._report_stage(ModelStage.DOWNLOADING, event.completed, event.total or 0)
        elif event.stage == ProgressStage.LOADING_MODEL:
            self._report_stage(ModelStage.LOADING)
            self.context.progress_writer.save_now()  # no heartbeat is sent during the load

    def _report_stage(self, stage: ModelStage, completed: int = 0, total: int = 0) -> None:
        self._set_model_progress(
            replace(self._get_model_progress(), stage=stage, completed=completed, total=total)
        )
        self.context.send_heartbeat()

    def _record_failure(self, error: EarmarkError) -> None:
        self._set_model_progress(replace(self._get_model_progress(), stage=ModelStage.IDLE, error=str(error)))
        self._batches.clear()

    def _get_model_progress(self) -> ModelProgress:
        return self.context.progress_writer.get_model_progress(self.model_name)

    def _set_model_progress(self, model_progress: ModelProgress) -> None:
        self.context.progress_writer.set_model_progress(self.model_name, model_progress)


def run_transcription_tasks[ClipT: Clip](
    context: JobContext, tasks: Sequence[TranscriptionTask[ClipT]]
) -> None:
    """Download the models concurrently, and interleave their batches so that all show results early."""
    scheduler = context.services.scheduler
    context.set_stage(JobStage.TRANSCRIBING)
    for task in tasks:
        if not task.is_finished and not task.uses_zero_gpu:
            task.download_thread.start()
    while gpu_tasks := [task for task in tasks if task.uses_zero_gpu and not task.is_finished]:
        _run_gpu_call(context, gpu_tasks)
    context.gpu_call_group.remove_member(context.job_id)
    while unfinished_tasks := [task for task in tasks if not task.is_finished]:
        ready_tasks = [task for task in unfinished_tasks if not task.download_thread.is_alive()]
        for task in ready_tasks:
            if task.is_finished:  # its download has just failed
                continue
            remaining_samples = sum(other.remaining_samples for other in tasks if not other.is_finished)
            scheduler.inference_lock.acquire(
                context.job_id, to_seconds(remaining_samples), context.send_heartbeat
            )
            scheduler.run_inference(task.run_time_slice)
        if not ready_tasks:
            scheduler.release_locks(context.job_id)
            unfinished_tasks[0].download_thread.join(DOWNLOAD_POLL_INTERVAL_SECONDS)
        context.send_heartbeat()


def _run_gpu_call[ClipT: Clip](context: JobContext, tasks: Sequence[TranscriptionTask[ClipT]]) -> None:
    """Run the batches of all `tasks` in one ZeroGPU call, because calls per day are limited."""
    models, group, scheduler = context.zero_gpu_models, context.gpu_call_group, context.services.scheduler
    gpu_seconds = to_seconds(sum(task.remaining_samples for task in tasks))
    scheduler.inference_lock.acquire(context.job_id, gpu_seconds, context.send_heartbeat)
    max_samples = MAX_CALL_SAMPLES // len(tasks)
    batches_by_model = {
        task.model_name: task.read_gpu_batches(models[task.model_name].model, max_samples) for task in tasks
    }
    tasks = [task for task in tasks if not task.is_finished]
    if not tasks:
        return
    request = GpuRequest(batches_by_model)
    with group.register_request(context.job_id, request):
        if not group.is_ready():
            scheduler.release_locks(context.job_id)  # the group's other jobs need them to reach this point
            group.wait_until_ready(context.send_heartbeat)
            scheduler.inference_lock.acquire(context.job_id, gpu_seconds, context.send_heartbeat)
        scheduler.run_inference(
            partial(group.execute_request, request, models[tasks[0].model_name].gpu_function)
        )
    try:
        outputs_by_model = request.outputs.result()
    except DeviceUnavailableError as error:
        for task in tasks:
            task.fall_back_to_cpu(error)
        return
    for task in tasks:
        task.store_gpu_outputs(models[task.model_name].model, outputs_by_model[task.model_name])


def _count_samples(clip: Clip) -> int:
    return clip.span.sample_count


def _to_model_language(language: str) -> str | None:
    """Convert a stored language code to a model's argument, where None requests language detection."""
    return None if language == UNDETERMINED_LANGUAGE else language
