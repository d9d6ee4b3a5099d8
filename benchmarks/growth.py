"""python -m benchmarks.growth: how the time of an import or an alignment grows with ten times the input."""

import random
import zipfile
from collections.abc import Callable
from functools import partial
from io import BytesIO
from pathlib import Path
from time import perf_counter

import numpy as np
import soundfile

from annotate.jobs.handlers.import_job import ImportJobSpec
from annotate.jobs.repository import create_job
from annotate.jobs.runner import run_job
from annotate.workspace import Workspace
from benchmarks.harness import Results, create_temporary_directory, run_benchmarks
from earmark.audio.samples import SAMPLE_RATE
from earmark.evaluation.alignment import align_tokens, compute_document_error_rates
from earmark.languages.registry import get_language
from earmark.settings import Settings
from earmark.transcription import EXAMPLE_AUDIO_PATH

GROWTH_FACTOR = 10
LANGUAGE = "xx"  # has no model, so that no time is spent on drafts
OFFSET_ROW_SECONDS = 20  # longer than a segment, so that each row needs VAD
WORDS_PER_SEGMENT = 25
VOCABULARY_SIZE = 5000
WORD_ERROR_RATE = 0.2


def measure_growth(time_input: Callable[[int], float], base_size: int) -> Results:
    """Call `time_input` on `base_size` and on GROWTH_FACTOR times that, after a warm-up."""
    time_input(1)
    sizes = [base_size, GROWTH_FACTOR * base_size]
    seconds = [time_input(size) for size in sizes]
    return {
        "sizes": sizes,
        "seconds": [round(value, 2) for value in seconds],
        "ratio": round(seconds[1] / seconds[0], 1),
    }


def time_import(input_path: Path) -> float:
    """Return the seconds that an import job takes on `input_path`, without the interpreter's startup."""
    workspace = Workspace(Settings(home=input_path.with_name("home")))
    start_time = perf_counter()
    spec = ImportJobSpec(paths=[str(input_path)], language=LANGUAGE)
    status = run_job(workspace, create_job(workspace, spec))
    elapsed_seconds = perf_counter() - start_time
    workspace.close()
    if status.failures or not status.added_segment_count:
        raise RuntimeError(f"The import of {input_path} failed: {status.failures}")
    return elapsed_seconds


def time_offset_rows(row_count: int) -> float:
    """Time the import of `row_count` consecutive rows, with offsets and no text, of one recording."""
    speech, _ = soundfile.read(EXAMPLE_AUDIO_PATH, dtype="int16")
    with create_temporary_directory() as directory:
        waveform = np.resize(speech, row_count * OFFSET_ROW_SECONDS * SAMPLE_RATE)
        soundfile.write(directory / "talk.flac", waveform, SAMPLE_RATE)
        lines = [f"talk.flac,{index * OFFSET_ROW_SECONDS},{OFFSET_ROW_SECONDS}" for index in range(row_count)]
        manifest_path = directory / "rows.csv"
        manifest_path.write_text("\n".join(["audio_filepath,offset,duration", *lines]))
        return time_import(manifest_path)


def time_subtitle_archive(pair_count: int) -> float:
    """Time the import of a ZIP file with `pair_count` short audio files, each with an SRT file."""
    rng = np.random.default_rng(0)
    with create_temporary_directory() as directory:
        with zipfile.ZipFile(directory / "pairs.zip", "w") as archive:
            for index in range(pair_count):
                audio_file = BytesIO()
                soundfile.write(audio_file, rng.normal(0, 0.05, SAMPLE_RATE // 2), SAMPLE_RATE, format="wav")
                archive.writestr(f"{index}.wav", audio_file.getvalue())
                archive.writestr(f"{index}.srt", f"1\n00:00:00,000 --> 00:00:00,400\nclip {index}\n")
        return time_import(directory / "pairs.zip")


def time_pasted_reference(segment_count: int) -> float:
    """Time the Transcribe tab's alignment and scoring of `segment_count` segments against one reference."""
    rng = random.Random(0)
    vocabulary = ["".join(rng.choices("abcdefghijklmnop", k=5)) for _ in range(VOCABULARY_SIZE)]
    segments = [rng.choices(vocabulary, k=WORDS_PER_SEGMENT) for _ in range(segment_count)]
    reference = " ".join(word for words in segments for word in words)
    hypotheses = [
        " ".join(rng.choice(vocabulary) if rng.random() < WORD_ERROR_RATE else word for word in words)
        for words in segments
    ]
    language = get_language("en")
    start_time = perf_counter()
    align_tokens(reference, hypotheses, language)
    compute_document_error_rates(reference, " ".join(hypotheses), language)
    return perf_counter() - start_time


if __name__ == "__main__":
    run_benchmarks(
        {
            "offsets": partial(measure_growth, time_offset_rows, 15),
            "archive": partial(measure_growth, time_subtitle_archive, 200),
            "reference": partial(measure_growth, time_pasted_reference, 400),
        }
    )
