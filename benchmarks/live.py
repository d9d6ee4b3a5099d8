"""Live transcription in Chromium, with real speech as the microphone: latency, and WER against a file."""

import json
import math
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
from playwright.sync_api import sync_playwright

import earmark
from benchmarks.harness import (
    Results,
    compute_wer_percent,
    create_temporary_directory,
    list_references,
    load_waveforms,
    read_utterances,
    run_benchmarks,
)
from earmark.audio.samples import SAMPLE_RATE, to_samples, to_seconds
from earmark.audio.source import open_audio
from earmark.settings import NO_AUDIO_LIMITS
from earmark.streaming.segmenter import STREAM_VAD_OPTIONS
from tests.support.models.random_checkpoints import register_gigaam_model
from tests.support.server import Server, get_chromium_options
from tests.support.streams import (
    connect_live,
    read_example_samples,
    receive_until,
    select_models,
    send_audio,
    send_start,
    write_microphone_file,
)

DATASET_NAME = "en-librispeech-other"
CALLS_DATASET_NAME = "en-long-calls"
SPEECH_SECONDS = float(os.environ.get("LIVE_SPEECH_SECONDS", "60"))  # played in real time
UTTERANCE_STRIDE = 7  # samples several speakers
PAUSE_SAMPLES = to_samples(1.5)
TIMEOUT_SECONDS = 180
SEEDED_MODEL = "seeded-gigaam-220m"
MEMORY_SAMPLE_MINUTES = (5, 20, 40, 60)
PROBE_PATH = Path(__file__).with_name("live_probe.js")

Event = dict[str, Any]  # a WebSocket message, with the `time` of its display in seconds of the stream


class Speech(NamedTuple):
    """The reference text of an audio file, and the time at which each of its utterances has ended."""

    reference: str
    end_seconds: list[float]


def write_speech(path: Path, seconds: float = math.inf) -> Speech:
    """Write at least `seconds` of utterances, each followed by a pause, or else all that are held out."""
    entries = read_utterances(DATASET_NAME)[1::2]  # the stream's parameters were tuned on the other half
    entries = [entry for start in range(UTTERANCE_STRIDE) for entry in entries[start::UTTERANCE_STRIDE]]
    clips = [np.zeros(SAMPLE_RATE, np.float32)]
    end_seconds: list[float] = []
    for waveform in load_waveforms(entries):
        end_seconds.append(to_seconds(sum(map(len, clips)) + len(waveform)))
        clips.append(np.pad(waveform, (0, PAUSE_SAMPLES)))
        if end_seconds[-1] >= seconds:
            break
    write_microphone_file(path, (np.concatenate(clips).clip(-1, 1) * 32767).astype(np.int16))
    return Speech(" ".join(list_references(entries[: len(end_seconds)])), end_seconds)


def load_server_model(server: Server, model_name: str) -> None:
    """Make `server` load the model, so that loading is not measured."""
    with connect_live(server) as websocket:
        send_start(websocket, models=[model_name], language="en")
        receive_until(websocket, state="ready")


def record_events(server: Server, model_name: str, audio_path: Path) -> list[Event]:
    """Play `audio_path` as the page's microphone, and return the events that the page displayed."""
    with sync_playwright() as playwright:
        options = get_chromium_options(playwright)
        options["args"].append(f"--use-file-for-fake-audio-capture={audio_path}%noloop")
        with playwright.chromium.launch(**options) as browser:
            page = browser.new_page(permissions=["microphone"])
            page.set_default_timeout(1000 * (TIMEOUT_SECONDS + 2 * SPEECH_SECONDS))
            page.add_init_script(path=PROBE_PATH)
            page.goto(server.url)
            select_models(page, "en", [model_name])
            page.get_by_role("button", name="Transcribe live").click()
            sample_count = audio_path.stat().st_size // 2 + SAMPLE_RATE
            page.wait_for_function(f"liveProbe.sampleCount > {sample_count}", polling=250)
            page.get_by_role("button", name="Stop and save").click()
            page.wait_for_function("liveProbe.events.at(-1).type === 'done'", polling=250)
            probe = page.evaluate("liveProbe")
    return [event | {"time": event["time"] - probe["startTime"]} for event in probe["events"]]


def compute_word_delays(events: Sequence[Event]) -> list[float]:
    """Return the seconds from each final word's end to the first display of a word past its midpoint."""
    displays = [(event["time"], event["words"][-1]["end"]) for event in events if event.get("words")]
    words = [word for event in events if event["type"] == "final" for word in event["words"]]
    return [
        next(time for time, end in displays if end >= (word["start"] + word["end"]) / 2) - word["end"]
        for word in words
    ]


def compute_decoding_delays(events: Sequence[Event]) -> list[float]:
    """Return the seconds from every 100 ms of speech to the first result that covers it."""
    results = [event for event in events if "text" in event]
    finals = [event for event in results if event["type"] == "final"]
    return [
        next(event["time"] for event in results if event["end"] >= position) - position
        for final in finals
        for position in np.arange(final["start"], final["end"] - 0.3, 0.1).tolist()
    ]


def compute_final_delays(events: Sequence[Event], end_seconds: Sequence[float]) -> list[float]:
    """Return the seconds from the end of each utterance's speech, by VAD, to its last final text."""
    finals = [event for event in events if event["type"] == "final"]
    last_finals = [next(final for final in reversed(finals) if final["start"] < end) for end in end_seconds]
    padding_seconds = to_seconds(STREAM_VAD_OPTIONS.speech_pad_samples)
    return [final["time"] - (final["end"] - padding_seconds) for final in last_finals]


def measure_page(model_name: str) -> Results:
    """Measure the uncalibrated `model_name` in the page. A seeded model has no meaningful words."""
    with create_temporary_directory() as directory:
        audio_path = directory / "speech.wav"
        speech = write_speech(audio_path, SPEECH_SECONDS)
        if model_name == SEEDED_MODEL:
            register_gigaam_model(directory, "220m")
        with Server(directory) as server:
            load_server_model(server, model_name)
            events = record_events(server, model_name, audio_path)
        final_delays = compute_final_delays(events, speech.end_seconds)
        results = {
            "speech_to_result_p95_seconds": round(np.percentile(compute_decoding_delays(events), 95), 2),
            "final_median_seconds": round(np.median(final_delays), 2),
            "final_max_seconds": round(max(final_delays), 2),
            "utterance_count": len(final_delays),
            "fell_behind": any(event.get("state") == "behind" for event in events),
        }
        if model_name == SEEDED_MODEL:
            return results
        live_text = " ".join(event["text"] for event in events if event["type"] == "final")
        word_delay = round(np.percentile(compute_word_delays(events), 95), 2)
        file_text = earmark.transcribe(audio_path, earmark.load_model(model_name), "en").text
        results["word_p95_seconds"] = word_delay
        return results | compare_wer(speech.reference, live_text, file_text)


def compare_wer(reference: str, live_text: str, file_text: str) -> Results:
    """Score `live_text` and `file_text` against `reference`."""
    return {
        "word_count": len(reference.split()),
        "live_wer": compute_wer_percent([reference], [live_text]),
        "file_wer": compute_wer_percent([reference], [file_text]),
    }


def measure_wer(model_name: str, dataset_name: str) -> Results:
    """Compare the WER on more speech than `measure_page` has time to play, through the Python API."""
    model = earmark.load_model(model_name)
    with create_temporary_directory() as directory:
        if dataset_name == CALLS_DATASET_NAME:
            calls = read_utterances(dataset_name)[1]  # the stream's parameters were tuned on the first file
            audio_path, reference = calls.audio_path, calls.text or ""
        else:
            audio_path = directory / "speech.wav"
            reference = write_speech(audio_path).reference
        # The file is first, because it calibrates the model. Both then have the same compute type.
        file_text = earmark.transcribe(audio_path, model, "en").text
        chunks = open_audio(audio_path, NO_AUDIO_LIMITS).iter_blocks()
        updates = earmark.transcribe_stream(chunks, model, "en", provisional=False)
        return compare_wer(reference, " ".join(update.hypothesis.text for update in updates), file_text)


def measure_hour() -> Results:
    """Stream an hour to a tiny GigaAM, faster than real time, and sample the server's resident memory."""
    samples = np.pad(read_example_samples(), (0, PAUSE_SAMPLES))
    results: Results = {}
    with create_temporary_directory() as directory:
        model_name = register_gigaam_model(directory, "tiny")
        with Server(directory) as server, connect_live(server) as websocket:
            process = psutil.Process(server.process.pid)
            send_start(websocket, models=[model_name], language="en")
            sent_seconds = 0.0
            for minutes in MEMORY_SAMPLE_MINUTES:
                while sent_seconds < 60 * minutes:
                    send_audio(websocket, samples)
                    while receive_until(websocket, type="final")[-1]["end"] < sent_seconds:
                        continue  # keeps the sender at most one repetition ahead
                    sent_seconds += to_seconds(len(samples))
                results[f"mb_at_{minutes}_minutes"] = round(process.memory_info().rss / 1e6)
            websocket.send(json.dumps({"type": "stop"}))
            results["is_stored"] = receive_until(websocket, type="done")[-1]["recording_id"] is not None
            results["mb_after_storing"] = round(process.memory_info().rss / 1e6)
    return results


if __name__ == "__main__":
    run_benchmarks(
        {
            "ctc": partial(measure_page, "wav2vec2-english"),
            "whisper": partial(measure_page, "whisper-base"),
            "gigaam_220m": partial(measure_page, SEEDED_MODEL),
            "ctc_wer": partial(measure_wer, "wav2vec2-english", DATASET_NAME),
            "whisper_wer": partial(measure_wer, "whisper-base", DATASET_NAME),
            "ctc_calls_wer": partial(measure_wer, "wav2vec2-english", CALLS_DATASET_NAME),
            "whisper_calls_wer": partial(measure_wer, "whisper-base", CALLS_DATASET_NAME),
            "hour": measure_hour,
        }
    )
