"""A live session: audio goes to disk as it arrives, and a worker thread decodes it through the scheduler."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from annotate.live.events import Event, ModelState, create_error_event, create_text_event
from annotate.live.recording import store_stream
from annotate.live.spool import SAMPLE_BYTES, JournalRecord, create_spool
from annotate.workspace import Workspace
from earmark.audio.samples import Span, to_samples, to_seconds
from earmark.errors import AudioError, EarmarkError, summarize_error
from earmark.streaming.decoder import StreamDecoder
from earmark.streaming.segmenter import StreamSegmenter
from earmark.streaming.stream import convert_to_waveform
from earmark.utils.hub_token import remove_environment_hint

POLL_INTERVAL_SECONDS = 0.5
# A model is reported as behind above the first lag, until it is below the second.
BEHIND_LAG_SAMPLES = to_samples(4)
RECOVERED_LAG_SAMPLES = to_samples(1.5)
MAX_WAV_SAMPLES = to_samples(36 * 3600)  # the header's sizes have 32 bits


@dataclass
class _ModelStream:
    name: str
    decoder: StreamDecoder
    state: ModelState = ModelState.LOADING
    initial_lag_samples: int = 0  # when it had loaded
    is_downloaded: bool = False
    download_error: EarmarkError | None = None


class LiveSession:
    """One stream, for one model or several. `send_event` is called on the worker thread, and may block."""

    def __init__(
        self,
        workspace: Workspace,
        model_names: list[str],
        language: str | None,
        send_event: Callable[[Event], None],
    ) -> None:
        self._workspace = workspace
        self._services = workspace.services
        self._language = language
        self._send_event = send_event
        self._spool = create_spool(workspace, model_names, language)
        self._id = self._spool.directory.name
        self._streams = [
            _ModelStream(name, StreamDecoder(self._spool.read_audio, language)) for name in model_names
        ]
        self._max_samples = int(
            min(
                workspace.limits.max_recording_samples,
                workspace.settings.audio_limits.max_hours * to_samples(3600),
                MAX_WAV_SAMPLES,
            )
        )
        self._received_samples = 0
        self._segmenter = StreamSegmenter()
        self._condition = threading.Condition()  # guards the segmenter, the spool's writes and the flags
        self._is_stopped = False
        self._is_segmented = False
        self._is_detached = False
        self._error: str | None = None

    def start_worker(self, on_finished: Callable[[], object]) -> None:
        """Start decoding. `on_finished` is called on the worker thread, after the last event."""
        thread = threading.Thread(target=self._run_worker, args=(on_finished,), name=self._id, daemon=False)
        self._services.scheduler.active_jobs[self._id] = thread
        thread.start()

    def add_audio(self, pcm_bytes: bytes) -> None:
        """Append 16-bit samples. Raise AudioError for a partial sample, or at the duration limit."""
        if len(pcm_bytes) % SAMPLE_BYTES:
            raise AudioError(f"An audio message must hold whole 16-bit samples, not {len(pcm_bytes)} bytes.")
        with self._condition:
            if self._is_stopped:
                return
            samples = np.frombuffer(pcm_bytes, "<i2")[: self._max_samples - self._received_samples]
            self._spool.append_audio(samples.tobytes())
            self._received_samples += len(samples)
            self._queue_spans(self._segmenter.add_audio(convert_to_waveform(samples)))
            if self._received_samples == self._max_samples:
                max_minutes = to_seconds(self._max_samples) / 60
                raise AudioError(f"The recording reached the limit of {max_minutes:g} minutes.")

    def stop_input(self, error: str | None = None) -> None:
        """End the audio, because of `error` if one is given. The worker decodes the rest and stores it."""
        with self._condition:
            if not self._is_stopped:
                self._is_stopped = True
                self._error = error
            self._condition.notify()

    def detach_client(self) -> None:
        """End the audio and store it now. The recording's job makes the remaining drafts."""
        self._is_detached = True
        self.stop_input()

    def _queue_spans(self, spans: list[Span]) -> None:
        for span in spans:
            self._spool.append_record(JournalRecord(span=span))
            for stream in self._streams:
                stream.decoder.closed_spans.append(span)
        self._condition.notify()

    def _run_worker(self, on_finished: Callable[[], object]) -> None:
        try:
            self._send_event({"type": "started", "models": [stream.name for stream in self._streams]})
            for stream in self._streams:
                self._report_state(stream, ModelState.LOADING)
                threading.Thread(target=self._download_model, args=(stream,), daemon=True).start()
            try:
                self._decode_until_stopped()
            except OSError as error:  # the journal cannot be written
                self._send_event(create_error_event(summarize_error(error)))
            finally:
                self.stop_input()
            if not self._services.shutdown_event.is_set():  # otherwise, the next process stores the spool
                self._store_recording()
        finally:
            self._services.scheduler.active_jobs.pop(self._id, None)
            on_finished()

    def _store_recording(self) -> None:
        try:
            stored = store_stream(self._workspace, self._spool, is_segmented=self._is_segmented)
        except (EarmarkError, OSError) as error:
            message = f"The recording will be stored when the server restarts. {summarize_error(error)}"
            self._send_event(create_error_event(message))
            return
        recording_id, job_id = (stored.recording_id, stored.job_id) if stored else (None, None)
        self._send_event({"type": "done", "recording_id": recording_id, "job_id": job_id})

    def _download_model(self, stream: _ModelStream) -> None:
        try:
            if not self._services.model_cache.is_loaded(stream.name):
                self._services.model_cache.download_model(stream.name)
        except EarmarkError as error:
            stream.download_error = error
        finally:
            with self._condition:
                stream.is_downloaded = True
                self._condition.notify()

    def _decode_until_stopped(self) -> None:
        while not self._services.shutdown_event.is_set():
            if self._is_stopped and not self._is_segmented:
                with self._condition:
                    self._queue_spans(self._segmenter.finish_stream())
                self._is_segmented = True
                if self._error:
                    self._send_event(create_error_event(self._error))
            if self._is_segmented and (self._is_detached or not self._has_remaining_spans()):
                return
            for stream in self._streams:
                if self._has_work(stream) and not self._is_detached:
                    self._run_step(stream)
            with self._condition:
                if self._is_stopped == self._is_segmented and not any(map(self._has_work, self._streams)):
                    is_finished = self._is_segmented and not self._has_remaining_spans()
                    self._condition.wait(0 if is_finished else POLL_INTERVAL_SECONDS)

    def _has_remaining_spans(self) -> bool:
        """Return whether a model has spans to decode. Those of a model that is downloading go to the job."""
        return any(
            stream.is_downloaded and stream.state is not ModelState.FAILED and stream.decoder.closed_spans
            for stream in self._streams
        )

    def _has_work(self, stream: _ModelStream) -> bool:
        if not stream.is_downloaded or stream.state is ModelState.FAILED:
            return False
        with self._condition:
            return stream.state is ModelState.LOADING or stream.decoder.has_work(self._segmenter.open_span)

    def _run_step(self, stream: _ModelStream) -> None:
        """Load the model or decode once, in one time slice of the scheduler, and send the results."""
        scheduler = self._services.scheduler
        events: list[Event] = []
        try:
            if stream.download_error:
                raise stream.download_error
            try:
                # As for a file, the priority falls with the amount of audio that is waiting.
                delay_seconds = to_seconds(self._count_lag_samples(stream))
                scheduler.inference_lock.acquire(self._id, delay_seconds, self._report_lags)
                scheduler.run_inference(partial(self._decode_next, stream, events))
            finally:
                scheduler.release_locks(self._id)
        except EarmarkError as error:
            self._services.model_cache.evict_model(stream.name)
            self._report_state(stream, ModelState.FAILED, remove_environment_hint(str(error)))
            return
        for event in events:
            self._send_event(event)
        if stream.state is ModelState.LOADING:
            stream.initial_lag_samples = self._count_lag_samples(stream)
            has_backlog = stream.initial_lag_samples > RECOVERED_LAG_SAMPLES
            self._report_state(stream, ModelState.CATCHING_UP if has_backlog else ModelState.READY)
        else:
            self._report_lags()

    def _decode_next(self, stream: _ModelStream, events: list[Event]) -> None:
        """Append the results of one step to `events`. This runs on the inference thread."""
        model = self._services.model_cache.get_model(stream.name)
        stream.decoder.prepare_model(model)
        with self._condition:
            open_span = self._segmenter.open_span
            if stream.state is ModelState.LOADING or not self._has_work(stream):
                return
        glossary = self._workspace.glossary_store.load_glossary(self._language, model.spec.languages)
        for update in stream.decoder.decode_next(model, glossary, open_span):
            if update.is_final:
                record = JournalRecord(
                    span=update.span,
                    model=stream.name,
                    model_languages=tuple(model.spec.languages),
                    hypothesis=update.hypothesis,
                )
                with self._condition:
                    self._spool.append_record(record)
            events.append(create_text_event(stream.name, update))

    def _count_lag_samples(self, stream: _ModelStream) -> int:
        with self._condition:
            return stream.decoder.count_lag_samples(self._segmenter.open_span, self._segmenter.sample_count)

    def _report_lags(self) -> None:
        for stream in self._streams:
            lag_samples = self._count_lag_samples(stream)
            max_lag_samples = BEHIND_LAG_SAMPLES
            if stream.state is ModelState.CATCHING_UP:  # the delay of loading does not show that it is slow
                max_lag_samples += stream.initial_lag_samples
            if stream.state in (ModelState.READY, ModelState.CATCHING_UP) and lag_samples > max_lag_samples:
                self._report_state(stream, ModelState.BEHIND)
            elif (
                stream.state in (ModelState.BEHIND, ModelState.CATCHING_UP)
                and lag_samples < RECOVERED_LAG_SAMPLES
            ):
                self._report_state(stream, ModelState.READY)

    def _report_state(self, stream: _ModelStream, state: ModelState, message: str | None = None) -> None:
        stream.state = state
        self._send_event({"type": "status", "model": stream.name, "state": state, "message": message})
