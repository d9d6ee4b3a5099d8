"""POST /v1/audio/transcriptions."""

import asyncio
import json
import logging
import shutil
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack
from http import HTTPStatus
from pathlib import Path

import anyio.to_thread
from pathvalidate import sanitize_filename
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse

from annotate.corpus.span_drafts import SpanDraft
from annotate.jobs.file_transcription import FileTranscript, transcribe_file
from annotate.jobs.handlers.import_job import ImportJobSpec
from annotate.jobs.repository import create_job
from annotate.jobs.runner import start_job
from demo.api.openai.errors import ParameterError, build_error_body, create_error_response
from demo.api.openai.models import resolve_model_id
from demo.api.openai.parameters import TranscriptionParameters, parse_parameters
from demo.api.openai.responses import JsonObject, StreamEventBuilder, create_transcript_response
from demo.auth.principal import Principal, get_principal
from demo.server.security import HttpError
from earmark.datasets.sidecars import may_be_audio
from earmark.errors import AudioError, EarmarkError
from earmark.languages.registry import UNDETERMINED_LANGUAGE
from earmark.transcript import Segment
from earmark.utils.temporary_directories import create_temporary_directory

logger = logging.getLogger(__name__)

DISCONNECT_POLL_INTERVAL_SECONDS = 0.5
DEFAULT_FILE_NAME = "audio"

# Any number of stream events, and then the complete transcript or an error.
type JobOutput = JsonObject | FileTranscript | HttpError


async def create_transcription(request: Request) -> Response:
    """Transcribe the uploaded file. The response starts with the first result, so errors get a status."""
    try:
        async with request.form(max_files=1) as form:
            parameters = parse_parameters(form)
            job = await anyio.to_thread.run_sync(_TranscriptionJob, get_principal(request), parameters)
    except HTTPException as error:  # a malformed multipart body
        return create_error_response(HttpError(HTTPStatus.BAD_REQUEST, error.detail))
    except HttpError as error:
        return create_error_response(error)
    job.start()
    output = await job.wait_for_output(request)
    if isinstance(output, HttpError):
        return create_error_response(output)
    if isinstance(output, FileTranscript) and not parameters.stream:
        return await anyio.to_thread.run_sync(create_transcript_response, output, parameters, job.language)
    return StreamingResponse(
        _iter_server_sent_events(job, output, request),
        media_type="text/event-stream",
        headers={"cache-control": "no-cache", "x-accel-buffering": "no"},
    )


class _TranscriptionJob:
    """One admitted request. Its thread owns the uploaded file, and deletes it before the last output."""

    def __init__(self, principal: Principal, parameters: TranscriptionParameters) -> None:
        self._parameters = parameters
        self._workspace = principal.context.workspace
        self._glossary_store = None if principal.is_visitor else self._workspace.glossary_store
        self._model_name, language = resolve_model_id(principal, parameters.model, parameters.language)
        self.language = language or self._workspace.catalog.infer_language([self._model_name])
        self._is_diarized = parameters.response_format == "diarized_json"
        self.event_builder = StreamEventBuilder(self._is_diarized)
        self.cancellation_event = threading.Event()
        self._outputs: asyncio.Queue[JobOutput] = asyncio.Queue()
        file_name = sanitize_filename(Path(parameters.file.filename or "").name).lstrip(".")
        if parameters.review:
            _check_review_request(principal, file_name or DEFAULT_FILE_NAME)
        try:
            self._limits = principal.admit_job()  # last, so that a rejected request consumes no quota
        except EarmarkError as error:
            raise HttpError(HTTPStatus.TOO_MANY_REQUESTS, str(error)) from None
        self._workspace.cache_directory.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            directory = stack.enter_context(create_temporary_directory(self._workspace.cache_directory))
            self._path = directory / (file_name or DEFAULT_FILE_NAME)
            with self._path.open("wb") as file:
                shutil.copyfileobj(parameters.file.file, file)
            self._cleanup_stack = stack.pop_all()

    def start(self) -> None:
        """Start the thread. This must be called on the event loop."""
        loop = asyncio.get_running_loop()

        def send_output(output: JobOutput) -> None:
            loop.call_soon_threadsafe(self._outputs.put_nowait, output)

        threading.Thread(target=lambda: send_output(self._run(send_output)), name="api-request").start()

    async def wait_for_output(self, request: Request) -> JobOutput:
        """Return the next output. If the client of `request` disconnects, cancel the job."""
        while True:
            try:
                return await asyncio.wait_for(self._outputs.get(), DISCONNECT_POLL_INTERVAL_SECONDS)
            except TimeoutError:
                if await request.is_disconnected():
                    self.cancellation_event.set()
                    raise ClientDisconnect from None

    def _run(self, send_output: Callable[[JobOutput], None]) -> FileTranscript | HttpError:
        def send_events(segments: list[Segment]) -> None:
            for event in self.event_builder.iter_new_events(segments):
                send_output(event)

        try:
            with self._cleanup_stack:
                transcript = transcribe_file(
                    self._workspace.services,
                    self._path,
                    self._model_name,
                    self.language,
                    limits=self._limits,
                    glossary_store=self._glossary_store,
                    diarize=self._is_diarized,
                    on_segments=send_events if self._parameters.stream else None,
                    is_cancelled=self.cancellation_event.is_set,
                )
                if self._parameters.review:
                    self._start_import(transcript)
                return transcript
        except AudioError as error:
            return ParameterError("file", str(error))
        except EarmarkError as error:
            return HttpError(HTTPStatus.SERVICE_UNAVAILABLE, str(error))
        except Exception:  # the request would otherwise wait indefinitely
            logger.exception("A transcription request failed.")
            return HttpError(HTTPStatus.INTERNAL_SERVER_ERROR, "Transcription failed. See the server's log.")

    def _start_import(self, transcript: FileTranscript) -> None:
        language = self.language or UNDETERMINED_LANGUAGE
        model_languages = tuple(self._workspace.catalog.resolve_model(self._model_name).languages)
        spec = ImportJobSpec(
            paths=[str(self._path)],
            models=[self._model_name],
            language=self.language,
            diarize=self._is_diarized,
            uploaded=True,
            drafts=[
                SpanDraft(span, hypothesis, self._model_name, language, model_languages)
                for span, hypothesis in transcript.segments
            ],
        )
        start_job(self._workspace, create_job(self._workspace, spec))


def _check_review_request(principal: Principal, file_name: str) -> None:
    if principal.is_visitor:
        raise ParameterError("review", "Only a reviewer can send audio to review.", HTTPStatus.FORBIDDEN)
    if not may_be_audio(Path(file_name)):  # the import would read it as a manifest or an archive
        raise ParameterError("file", f"review requires the name of an audio file, not {file_name!r}.")


async def _iter_server_sent_events(
    job: _TranscriptionJob, output: JobOutput, request: Request
) -> AsyncIterator[str]:
    try:
        while isinstance(output, dict):
            yield _format_event(output)
            output = await job.wait_for_output(request)
        if isinstance(output, HttpError):
            yield _format_event(build_error_body(output))
        else:
            yield _format_event(job.event_builder.build_done_event())
            yield "data: [DONE]\n\n"
    finally:
        job.cancellation_event.set()


def _format_event(event: JsonObject) -> str:
    return f"data: {json.dumps(event)}\n\n"
