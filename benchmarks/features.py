"""python -m benchmarks.features: the seconds that each feature takes through each interface.

Each part starts with an empty database and a calibrated model, and runs a small input and then a large one.
"""

import itertools
import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import soundfile
from gradio_client import Client, handle_file
from playwright.sync_api import Page, sync_playwright

from benchmarks.ge2e_encoder import get_ge2e_encoder_path
from benchmarks.harness import (
    Results,
    create_temporary_directory,
    get_long_call_path,
    read_manifest_records,
    run_benchmarks,
    time_command,
)
from earmark.audio.samples import SAMPLE_RATE, to_samples
from earmark.settings import Settings
from tests.support.server import Server, get_chromium_options

MODEL_NAME = "wav2vec2-english"
TIMEOUT_MS = 600_000
SIZES = {"small": (40, 1), "large": (336, 176)}  # the seconds of a recording, and the clips of a dataset

_temporary_directory = tempfile.TemporaryDirectory()

type Steps = dict[str, Callable[[], object]]


@dataclass(frozen=True)
class Inputs:
    """The files of one size. The recordings differ in gain, so that no import finds its audio stored."""

    dataset: Path  # a zip of clips and their manifest
    recording: Path
    recording_to_diarize: Path
    recording_and_transcript: list[Path]


@cache
def _write_inputs(size: str) -> Inputs:
    seconds, clip_count = SIZES[size]
    directory = Path(_temporary_directory.name, size)
    (directory / "dataset").mkdir(parents=True)
    rows = []
    for record in read_manifest_records("en-harper-valley")[-clip_count:]:
        name = Path(shutil.copy(record["audio_filepath"], directory / "dataset")).name
        rows.append(
            json.dumps({"audio_filepath": name, "text": record["text"], "speaker": record["speaker"]})
        )
    (directory / "dataset/manifest.jsonl").write_text("\n".join(rows))
    waveform, _ = soundfile.read(get_long_call_path(), to_samples(seconds))
    paths = [directory / f"{size}-{index}.flac" for index in range(3)]
    for path, gain in zip(paths, (1, 0.9, 0.8), strict=True):
        soundfile.write(path, gain * waveform, SAMPLE_RATE)
    segments = read_manifest_records("en-long-calls")[0]["segments"]
    transcript_path = paths[2].with_suffix(".txt")
    transcript_path.write_text("\n".join(segment["text"] for segment in segments if segment["end"] < seconds))
    dataset = Path(shutil.make_archive(str(directory / "dataset"), "zip", directory / "dataset"))
    return Inputs(dataset, paths[0], paths[1], [paths[2], transcript_path])


@cache
def _calibrate_model() -> Path:
    data_directory = Path(_temporary_directory.name, "calibrated")
    time_command(
        data_directory, "transcribe", get_long_call_path(), "--model", MODEL_NAME, "--language", "en"
    )
    return data_directory


@contextmanager
def _create_data_directory() -> Iterator[Path]:
    os.environ["EARMARK_SPEAKER_MODEL"] = Settings().speaker_model or str(get_ge2e_encoder_path())
    with create_temporary_directory() as directory:
        yield Path(shutil.copytree(_calibrate_model(), directory / "data"))


def _time_steps(create_steps: Callable[[Inputs], Steps]) -> Results:
    results: dict[str, dict[str, float]] = {}
    for size in SIZES:
        for name, run_step in create_steps(_write_inputs(size)).items():
            start_time = time.perf_counter()
            run_step()
            results.setdefault(name, {})[size] = round(time.perf_counter() - start_time, 1)
    return results


def measure_command_line() -> Results:
    """Time each command as a whole process."""
    with _create_data_directory() as data_directory:
        run_command = partial(time_command, data_directory)
        options = ("--model", MODEL_NAME, "--language", "en")
        output_paths = (data_directory.parent / f"output-{index}" for index in itertools.count())
        return _time_steps(
            lambda inputs: {
                "import_reviewed": partial(
                    run_command, "import", inputs.dataset, "--reviewed", "--language", "en"
                ),
                "import": partial(run_command, "import", inputs.recording, *options),
                "diarize": partial(run_command, "import", inputs.recording_to_diarize, "--diarize", *options),
                "align": partial(run_command, "import", *inputs.recording_and_transcript, *options),
                "export": partial(run_command, "export", next(output_paths)),
                "documents": partial(
                    run_command, "export-transcripts", next(output_paths), "--format", "docx"
                ),
                "evaluate": partial(run_command, "evaluate", inputs.dataset, *options),
            }
        )


@contextmanager
def _start_server() -> Iterator[Client]:
    """Yield a client of a new server that has loaded the model."""
    with _create_data_directory() as data_directory, Server(data_directory) as server:
        client = Client(server.url, verbose=False, download_files=data_directory.parent)
        client.predict(
            handle_file(_write_inputs("small").recording), MODEL_NAME, "en", api_name="/transcribe"
        )
        yield client


def measure_api() -> Results:
    """Time each endpoint, with its upload and download."""
    with _start_server() as client:

        def import_files(paths: list[Path], *, reviewed: bool = False) -> None:
            files = [handle_file(path) for path in paths]
            response = client.predict(files, "en", MODEL_NAME, reviewed, api_name="/import")
            if response["failures"]:
                raise RuntimeError(response["failures"])

        return _time_steps(
            lambda inputs: {
                "import_reviewed": partial(import_files, [inputs.dataset], reviewed=True),
                "import": partial(import_files, [inputs.recording]),
                "align": partial(import_files, inputs.recording_and_transcript),
                "export": partial(client.predict, "en", api_name="/export"),
                "documents": partial(client.predict, "docx", "en", api_name="/export_transcripts"),
            }
        )


def measure_page() -> Results:
    """Time each action in Chromium, from choosing the files to the displayed result."""
    with _start_server() as client, sync_playwright() as playwright:
        page = playwright.chromium.launch(**get_chromium_options(playwright)).new_page()
        page.set_default_timeout(TIMEOUT_MS)
        page.goto(client.src)
        page.get_by_role("tab", name="Import & export").click()
        for label, value in (("Language of the audio", "en"), ("Model for drafts", MODEL_NAME)):
            page.get_by_label(label, exact=True).fill(value)
            page.keyboard.press("Enter")
        import_files = partial(_import_on_page, page)
        return _time_steps(
            lambda inputs: {
                "import_reviewed": partial(import_files, [inputs.dataset], reviewed=True),
                "import": partial(import_files, [inputs.recording]),
                "diarize": partial(import_files, [inputs.recording_to_diarize], diarize=True),
                "align": partial(import_files, inputs.recording_and_transcript),
                "export": partial(_export_on_page, page),
            }
        )


def _import_on_page(page: Page, paths: list[Path], *, reviewed: bool = False, diarize: bool = False) -> None:
    finished_jobs = page.locator("#imports").get_by_text("Done. Added")
    finished_count = finished_jobs.count()
    page.locator("#import-files input[type=file]").set_input_files(paths)
    page.get_by_label("The given text is already corrected").set_checked(reviewed)
    page.get_by_role("checkbox", name="Find speakers").set_checked(diarize)
    page.locator("#import").click()
    finished_jobs.nth(finished_count).wait_for()


def _export_on_page(page: Page) -> None:
    link = page.locator("#export-file a")
    previous_url = link.get_attribute("href") if link.count() else ""
    page.locator("#export").click()
    page.locator(f"#export-file a:not([href={json.dumps(previous_url)}])").wait_for()


if __name__ == "__main__":
    run_benchmarks({"command_line": measure_command_line, "api": measure_api, "page": measure_page})
