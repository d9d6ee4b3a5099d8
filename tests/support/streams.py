"""Audio, WebSocket messages and page actions for the tests and the benchmark of live transcription."""

import json
import wave
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from websockets.sync.client import ClientConnection, connect

from earmark.audio.samples import SAMPLE_RATE
from earmark.audio.source import open_audio
from earmark.settings import NO_AUDIO_LIMITS
from earmark.transcription import EXAMPLE_AUDIO_PATH

if TYPE_CHECKING:
    from playwright.sync_api import Page

    from tests.support.server import Server

EVENT_TIMEOUT_SECONDS = 120


def read_example_samples() -> np.ndarray:
    """Return the example's speech as 16-bit samples."""
    waveform = np.concatenate(list(open_audio(EXAMPLE_AUDIO_PATH, NO_AUDIO_LIMITS).iter_blocks()))
    return (waveform.clip(-1, 1) * 32767).astype(np.int16)


def write_microphone_file(path: Path, samples: np.ndarray) -> None:
    """Write the 16-bit `samples` as a WAV file for Chromium's fake microphone."""
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        file.writeframes(samples.tobytes())


def connect_live(server: "Server") -> ClientConnection:
    """Connect to the live WebSocket of `server`. Unread events are buffered without limit."""
    return connect(server.url.replace("http", "ws", 1) + "/live", proxy=None, max_queue=None)


def send_start(websocket: ClientConnection, **fields: object) -> None:
    """Send a start message with `fields`."""
    websocket.send(json.dumps({"type": "start", **fields}))


def send_audio(websocket: ClientConnection, samples: np.ndarray) -> None:
    """Send the 16-bit `samples`, in messages of one second."""
    for start in range(0, len(samples), SAMPLE_RATE):
        websocket.send(samples[start : start + SAMPLE_RATE].tobytes())


def receive_until(websocket: ClientConnection, **fields: object) -> list[dict[str, Any]]:
    """Return the events up to and including the first that has all of `fields`."""
    events: list[dict[str, Any]] = []
    while not events or not fields.items() <= events[-1].items():
        events.append(json.loads(websocket.recv(EVENT_TIMEOUT_SECONDS)))
    return events


def select_models(page: "Page", language: str, model_names: Sequence[str]) -> None:
    """Select `language` on the Transcribe tab, and replace its default model with `model_names`."""
    page.locator("#transcribe h3").first.wait_for()
    language_field = page.get_by_label("Language", exact=True).first
    language_field.fill(language)
    language_field.press("Enter")
    page.get_by_text(f"Default for {language}").wait_for()
    dropdown = page.locator("#transcription-models")
    dropdown.locator(".remove-all").click()
    for name in model_names:
        dropdown.locator("input").fill(name)
        page.get_by_role("option", name=name, exact=True).click()
    dropdown.locator("input").blur()
    page.wait_for_function(
        "count => document.querySelectorAll('#transcribe h3').length === count", arg=len(model_names)
    )
