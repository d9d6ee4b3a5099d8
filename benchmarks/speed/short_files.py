"""Many short files in one command, timed as whole processes against faster-whisper."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks.harness import (
    EARMARK_COMMAND,
    REPOSITORY_ROOT,
    Results,
    compute_wer_percent,
    create_temporary_directory,
    download_checkpoint,
    get_long_call_path,
    list_references,
    read_utterances,
)
from benchmarks.speed import baselines
from earmark.utils.resources import count_available_cores

MODEL_NAME = "whisper-small"
BASELINE_COMMAND = (sys.executable, "-m", "benchmarks.speed.faster_whisper_command")


def measure_short_files() -> Results:
    """Transcribe 88 telephone clips with the baseline, and with Earmark before and after its calibration."""
    entries = read_utterances("en-harper-valley")[::2]
    paths = [entry.audio_path for entry in entries]
    references = list_references(entries)
    transcribe_command = [*EARMARK_COMMAND, "transcribe", f"--model={MODEL_NAME}", "--language=en"]
    with create_temporary_directory() as directory:
        model_directory = directory / "ctranslate2"
        baselines.convert_whisper(download_checkpoint(MODEL_NAME), model_directory)
        command: list[str | Path] = [*BASELINE_COMMAND, model_directory, str(count_available_cores()), *paths]
        baseline_seconds, texts = _run_command(command, directory)
        baseline = {"seconds": baseline_seconds, "wer": compute_wer_percent(references, texts)}

        def measure_earmark() -> Results:
            seconds, lines = _run_command([*transcribe_command, "--format=json", *paths], directory)
            transcripts = [json.loads(line) for line in lines]
            return {
                "seconds": seconds,
                "ratio": round(baseline_seconds / seconds, 2),
                "wer": compute_wer_percent(references, [transcript["text"] for transcript in transcripts]),
                "compute_type": transcripts[0]["compute_type"],
            }

        uncalibrated = measure_earmark()  # the clips hold too little speech to calibrate on
        _run_command([*transcribe_command, get_long_call_path()], directory)
        return {"faster_whisper": baseline, "uncalibrated": uncalibrated, "calibrated": measure_earmark()}


def _run_command(command: Sequence[str | Path], data_directory: Path) -> tuple[float, list[str]]:
    """Return the seconds from the start of `command` to its exit, and the lines of its output."""
    environment = os.environ | {"EARMARK_HOME": str(data_directory)}
    start_time = time.perf_counter()
    output = subprocess.check_output(command, cwd=REPOSITORY_ROOT, env=environment, text=True)
    return round(time.perf_counter() - start_time, 1), output.splitlines()
