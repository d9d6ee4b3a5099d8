"""User-visible latency other than inference: startup, commands, the first result, import and export."""

import json
import sys
import time
from dataclasses import asdict
from pathlib import Path
from statistics import median

import numpy as np
import soundfile
from playwright.sync_api import Page, sync_playwright

from benchmarks.harness import (
    EARMARK_COMMAND,
    Results,
    create_temporary_directory,
    get_long_call_path,
    list_references,
    read_utterances,
    time_command,
)
from earmark.audio.samples import SAMPLE_RATE
from tests.support.server import Server, get_chromium_options

MODEL_NAME = "wav2vec2-english"
FILE_DIALOG_SECONDS = 8  # The time that a user takes to choose a file.
SPEAKER_COUNT = 200
EMPTY_APP_SOURCE = """
import gradio as gr
with gr.Blocks(analytics_enabled=False) as app:
    gr.Button("Transcribe")
app.launch()
"""


def measure_startup(launch_count: int = 7) -> Results:
    """Return the median seconds from launch to a rendered button, for Earmark and an empty Gradio app."""
    commands = {"earmark": [*EARMARK_COMMAND, "serve"], "empty": [sys.executable, "-c", EMPTY_APP_SOURCE]}
    durations: dict[str, list[float]] = {name: [] for name in commands}
    with create_temporary_directory() as data_directory, sync_playwright() as playwright:
        browser = playwright.chromium.launch(**get_chromium_options(playwright))
        for name in launch_count * list(commands):
            with browser.new_page() as page:
                start_time = time.perf_counter()
                with Server(data_directory, commands[name]) as server:
                    page.goto(server.url)
                    page.get_by_role("button", name="Transcribe", exact=True).last.wait_for()
                    durations[name].append(time.perf_counter() - start_time)
    medians = {name: round(median(seconds), 2) for name, seconds in durations.items()}
    return medians | {"ratio": round(medians["earmark"] / medians["empty"], 2)}


def measure_commands() -> Results:
    """Return the seconds from process start to exit for `--help`, `transcribe` and `score`."""
    entries = read_utterances("en-librispeech-other")
    references = list_references(entries)
    hypotheses = [reference.lower().replace("e ", " ") for reference in references]
    waveform, _ = soundfile.read(entries[0].audio_path, dtype="int16")
    with create_temporary_directory() as directory:
        audio_path = directory / "short.wav"
        reference_path = directory / "references.txt"
        hypothesis_path = directory / "hypotheses.txt"
        soundfile.write(audio_path, waveform[: 3 * SAMPLE_RATE], SAMPLE_RATE)
        reference_path.write_text("\n".join(1000 * references))
        hypothesis_path.write_text("\n".join(1000 * hypotheses))
        commands: dict[str, list[str | Path]] = {
            "help": ["--help"],
            "3_seconds": ["transcribe", audio_path, "--model", MODEL_NAME],
            "100000_lines": ["score", reference_path, hypothesis_path, "--language", "en"],
        }
        return {name: time_command(directory, *arguments).seconds for name, arguments in commands.items()}


def measure_time_to_first_row() -> Results:
    """Return the seconds from a click on Transcribe to the first text. The first case loads the model."""
    entries = read_utterances("en-librispeech-other")
    audio_paths = {
        "unloaded": entries[0].audio_path,
        "one_clip": entries[1].audio_path,
        "five_minutes": get_long_call_path(),
    }
    results = {}
    with (
        create_temporary_directory() as data_directory,
        Server(data_directory) as server,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(**get_chromium_options(playwright))
        for name, audio_path in audio_paths.items():
            with browser.new_page() as page:
                page.goto(server.url)
                results[name] = round(_time_first_row(page, audio_path), 1)
    return results


def _time_first_row(page: Page, audio_path: Path) -> float:
    page.get_by_role("button", name="Clear", exact=True).click()
    page.get_by_label("Models", exact=True).fill(MODEL_NAME)
    page.keyboard.press("Enter")
    time.sleep(FILE_DIALOG_SECONDS)
    page.locator("#upload input[type=file]").set_input_files(audio_path)
    page.locator("#start-transcription").click()
    start_time = time.perf_counter()
    page.locator("#transcribe tbody td:not(:empty)").first.wait_for()
    return time.perf_counter() - start_time


def measure_bulk_import_and_export(clip_count: int = 20_000) -> Results:
    """Return the time and memory to import and export `clip_count` reviewed two-second files."""
    with create_temporary_directory() as directory:
        manifest_path = _write_clip_dataset(directory, clip_count)
        data_directory = directory / "data"
        import_usage = time_command(data_directory, "import", manifest_path, "--reviewed", "--language", "en")
        export_usage = time_command(data_directory, "export", directory / "export")
    return {"import": asdict(import_usage), "export": asdict(export_usage)}


def _write_clip_dataset(directory: Path, clip_count: int) -> Path:
    """Write `clip_count` distinct clips and their manifest to `directory`, and return the manifest's path."""
    waveform, _ = soundfile.read(get_long_call_path(), dtype="int16")
    texts = list_references(read_utterances("en-librispeech-other"))
    clip_samples = 2 * SAMPLE_RATE
    lines = []
    for index, start in enumerate(np.linspace(0, len(waveform) - clip_samples, clip_count, dtype=int)):
        soundfile.write(directory / f"{index}.wav", waveform[start : start + clip_samples], SAMPLE_RATE)
        record = {
            "audio_filepath": f"{index}.wav",
            "text": texts[index % len(texts)],
            "speaker": f"s{index % SPEAKER_COUNT}",
        }
        lines.append(json.dumps(record))
    manifest_path = directory / "manifest.jsonl"
    manifest_path.write_text("\n".join(lines))
    return manifest_path
