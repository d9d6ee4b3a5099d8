"""The WebSocket of live transcription. docs/live.md describes its protocol."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Literal

import anyio.to_thread
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette import status
from starlette.types import Message
from starlette.websockets import WebSocket, WebSocketDisconnect

from annotate.live.events import Event, create_error_event
from annotate.live.session import LiveSession
from demo.api.models import get_permitted_default_model
from demo.api.rpc import format_error
from demo.auth.principal import Principal, get_principal
from demo.server.security import VISITOR_DISK_RESERVE_BYTES
from earmark.audio.samples import to_seconds
from earmark.errors import EarmarkError
from earmark.languages.registry import normalize_language_code
from earmark.utils.resources import get_free_disk_bytes

MAX_MODEL_COUNT = 8
IDLE_TIMEOUT_SECONDS = 60.0  # for the client to send a message, or to accept one
MIN_FREE_DISK_BYTES = 250_000_000  # an hour's spool and its stored audio
# A connection lasts at most this many times the duration limit, so that a slow sender frees its queue slot.
MAX_CONNECTION_TIME_FACTOR = 2


class StartMessage(BaseModel):
    """The client's first message. Without `models`, the default model of `language` is used."""

    model_config = ConfigDict(extra="forbid")

    type: Literal["start"]
    models: list[str] = Field(default_factory=list, max_length=MAX_MODEL_COUNT)
    language: str | None = None


class StopMessage(BaseModel):
    """The client's last message."""

    type: Literal["stop"]


async def stream_transcription(websocket: WebSocket) -> None:
    """Transcribe the audio that `websocket` receives, and store it however the connection ends."""
    await websocket.accept()
    principal = get_principal(websocket)
    loop = asyncio.get_running_loop()

    send_failed = threading.Event()

    def send_event(event: Event) -> None:
        if send_failed.is_set():
            return
        try:
            future = asyncio.run_coroutine_threadsafe(websocket.send_json(event), loop)
            future.result(IDLE_TIMEOUT_SECONDS)
        except (WebSocketDisconnect, RuntimeError, OSError, CancelledError):
            # After a disconnect, the receiver detaches once it has read the audio that is still queued.
            send_failed.set()

    try:
        message = await _receive_message(websocket, IDLE_TIMEOUT_SECONDS)
        start = StartMessage.model_validate_json(message.get("text") or "{}")
        session = await anyio.to_thread.run_sync(_create_session, principal, start, send_event)
    except WebSocketDisconnect:
        return
    except (EarmarkError, ValidationError, OSError) as error:
        with suppress(WebSocketDisconnect):
            await websocket.send_json(create_error_event(format_error(error)))
            await websocket.close(status.WS_1008_POLICY_VIOLATION)
        return

    finished = asyncio.Event()

    def signal_finished() -> None:
        with suppress(RuntimeError):  # the server's event loop has closed
            loop.call_soon_threadsafe(finished.set)

    session.start_worker(signal_finished)
    max_seconds = MAX_CONNECTION_TIME_FACTOR * to_seconds(principal.workspace.limits.max_recording_samples)
    receiver = asyncio.create_task(_receive_audio(websocket, session, time.monotonic() + max_seconds))
    try:
        await finished.wait()
    finally:
        receiver.cancel()
    with suppress(WebSocketDisconnect, RuntimeError):
        await websocket.close()


def _create_session(
    principal: Principal, start: StartMessage, send_event: Callable[[Event], None]
) -> LiveSession:
    context = principal.context
    language = normalize_language_code(start.language)
    model_names = start.models
    if not model_names and language and (default_model := get_permitted_default_model(principal, language)):
        model_names = [default_model]
    if not model_names:
        raise EarmarkError("Choose at least one model, or a language that has a default model.")
    principal.check_model_access(model_names)
    model_names = list(dict.fromkeys(context.workspace.catalog.resolve_model(n).name for n in model_names))
    reserve_bytes = VISITOR_DISK_RESERVE_BYTES if principal.is_visitor else MIN_FREE_DISK_BYTES
    if get_free_disk_bytes(context.settings) < reserve_bytes:
        raise EarmarkError("The server's disk is too full for a recording.")
    principal.workspace.check_queue_capacity()
    return LiveSession(principal.open_job_workspace(), model_names, language, send_event)


async def _receive_message(websocket: WebSocket, timeout_seconds: float | None) -> Message:
    try:
        async with asyncio.timeout(timeout_seconds):
            message = await websocket.receive()
    except TimeoutError:
        raise EarmarkError(f"No message arrived for {timeout_seconds:g} seconds.") from None
    if message["type"] == "websocket.disconnect":
        raise WebSocketDisconnect(message["code"])
    return message


async def _receive_audio(websocket: WebSocket, session: LiveSession, deadline: float) -> None:
    """Pass audio to `session` until a stop message or the monotonic `deadline`; then await the disconnect."""
    try:
        error_message = None
        try:
            while True:
                message = await _receive_message(websocket, IDLE_TIMEOUT_SECONDS)
                if message.get("bytes") is None:
                    StopMessage.model_validate_json(message["text"])
                    break
                await anyio.to_thread.run_sync(session.add_audio, message["bytes"])
                if time.monotonic() > deadline:
                    raise EarmarkError("The connection reached the demo's time limit.")
        except (EarmarkError, ValidationError, OSError) as error:
            error_message = format_error(error)
        session.stop_input(error_message)
        while True:
            await _receive_message(websocket, None)
    except WebSocketDisconnect:
        return
    finally:
        session.detach_client()
