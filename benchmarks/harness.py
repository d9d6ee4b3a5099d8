"""Code that all benchmarks share: the command line, the speech datasets and temporary storage."""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from earmark.audio.samples import Waveform
from earmark.checkpoints import download
from earmark.checkpoints.catalog import Catalog
from earmark.datasets.loading import iter_utterance_audio
from earmark.evaluation.metrics import Metric, compute_error_counts
from earmark.formats.manifest import ManifestEntry
from earmark.formats.table_reader import read_reference_manifest
from earmark.languages.registry import get_language
from earmark.settings import Settings
from earmark.utils.files import read_lines

REPOSITORY_ROOT = Path(__file__).parents[1]
EARMARK_COMMAND = (sys.executable, "-m", "demo")

Results = dict[str, Any]  # Only ever printed, as JSON.


@dataclass(frozen=True)
class CommandUsage:
    """The wall-clock time and peak resident memory of one command."""

    seconds: float
    peak_mb: int


def run_benchmarks(parts: Mapping[str, Callable[[], Results]]) -> None:
    """Run the `parts` that `--only` names, or all of them, and print each one's results under its name."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--only", action="append", choices=parts, help="run this part; may be repeated")
    parser.add_argument("--json", action="store_true", help="print the results on one line")
    arguments = parser.parse_args()
    # The default action would skip the cleanup that stops a part's server and browser.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    results = {}
    for name in arguments.only or parts:
        print(f"Measuring {name}", file=sys.stderr)
        results[name] = parts[name]()
    print(json.dumps(results, indent=None if arguments.json else 2))


def get_dataset_directory(dataset_name: str) -> Path:
    """Return the directory of `dataset_name` under EARMARK_TEST_SPEECH, or exit if that is not set."""
    root = os.environ.get("EARMARK_TEST_SPEECH")
    if not root:
        sys.exit("Set EARMARK_TEST_SPEECH to the directory of the datasets listed in docs/performance.md.")
    return Path(root, dataset_name).resolve()


def get_manifest_path(dataset_name: str) -> Path:
    """Return the path of the manifest of `dataset_name`."""
    return get_dataset_directory(dataset_name) / "manifest.jsonl"


def get_long_call_path() -> Path:
    """Return the path of a recording that holds just over five minutes of telephone calls."""
    return get_dataset_directory("en-long-calls") / "audio/calls_1.flac"


def read_utterances(dataset_name: str) -> list[ManifestEntry]:
    """Read the manifest of `dataset_name`."""
    return read_reference_manifest(get_manifest_path(dataset_name))


def read_manifest_records(dataset_name: str) -> list[dict[str, Any]]:
    """Read the manifest of `dataset_name` with its extra fields, making each `audio_filepath` absolute."""
    manifest_path = get_manifest_path(dataset_name)
    records = [json.loads(line) for line in read_lines(manifest_path)]
    for record in records:
        record["audio_filepath"] = str(manifest_path.parent / record["audio_filepath"])
    return records


def list_references(entries: Sequence[ManifestEntry]) -> list[str]:
    """Return the reference text of each of `entries`."""
    return [entry.text or "" for entry in entries]


def load_waveforms(entries: Sequence[ManifestEntry]) -> list[Waveform]:
    """Decode the audio of `entries`, in their order."""
    waveforms = dict(iter_utterance_audio(entries))
    return [waveforms[index] for index in range(len(entries))]


def compute_wer_percent(references: Sequence[str], hypotheses: Sequence[str]) -> float:
    """Compute the English word error rate of `hypotheses`, in percent."""
    languages = [get_language("en")] * len(references)
    return round(100 * compute_error_counts(references, hypotheses, languages)[Metric.WER].rate, 2)


def download_checkpoint(model_name: str) -> Path:
    """Download `model_name` unless it is cached, and return its path."""
    spec = Catalog(Settings().data_directory).resolve_model(model_name)
    return download.download_checkpoint(spec)


@contextmanager
def create_temporary_directory() -> Iterator[Path]:
    """Yield an empty directory that is deleted on exit."""
    with tempfile.TemporaryDirectory() as directory:
        yield Path(directory)


def time_command(data_directory: Path, *arguments: str | Path) -> CommandUsage:
    """Run `earmark` with `arguments` on `data_directory`. Raise CalledProcessError if it fails."""
    command = [*EARMARK_COMMAND, *map(str, arguments)]
    environment = os.environ | {"EARMARK_HOME": str(data_directory)}
    start_time = time.perf_counter()
    process = subprocess.Popen(command, cwd=REPOSITORY_ROOT, env=environment, stdout=sys.stderr)
    _, wait_status, usage = os.wait4(process.pid, 0)
    elapsed_seconds = time.perf_counter() - start_time
    process.returncode = os.waitstatus_to_exitcode(wait_status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return CommandUsage(seconds=round(elapsed_seconds, 1), peak_mb=usage.ru_maxrss // 1024)
