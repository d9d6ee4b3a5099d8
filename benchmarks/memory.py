"""python -m benchmarks.memory: peak memory and time to import long recordings."""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.harness import (
    Results,
    create_temporary_directory,
    download_checkpoint,
    get_long_call_path,
    run_benchmarks,
    time_command,
)
from benchmarks.timing import get_fastest_config
from earmark.audio.samples import SAMPLE_RATE
from earmark.inference.calibration import MIN_CALIBRATION_CHARACTERS
from earmark.inference.calibration_cache import CalibrationCache, CalibrationState
from earmark.inference.model import load_model
from earmark.settings import DataDirectory

SOURCE_MINUTES = 5  # The length of the audio that is looped.


def measure_long_import(durations_minutes: tuple[int, ...] = (18, 180)) -> Results:
    """Measure decoding, VAD and storage at each of `durations_minutes`."""
    results = {}
    for minutes in durations_minutes:
        with create_temporary_directory() as directory:
            audio_path = _write_long_recording(directory, minutes)
            # This language has no default model, whose weights would dominate the peak.
            usage = time_command(directory, "import", audio_path, "--language", "und")
        results[f"{minutes}_minutes"] = asdict(usage)
    return results


def measure_three_models(minutes: int = 60) -> Results:
    """Measure an import of `minutes` of audio with calibrated models of the three product architectures."""
    with create_temporary_directory() as directory:
        # A child process inherits its parent's peak memory, so this process must not load the models.
        with ProcessPoolExecutor(max_workers=1) as executor:
            checkpoint_paths = executor.submit(_prepare_calibrated_models, directory).result()
        model_options = [f"--model={path}" for path in checkpoint_paths]
        audio_path = _write_long_recording(directory, minutes)
        return asdict(time_command(directory, "import", audio_path, "--language", "en", *model_options))


def _prepare_calibrated_models(data_directory: Path) -> list[Path]:
    """Return the three checkpoints, after storing a calibration that selects each one's fastest config.

    Random weights produce only low-confidence words, so they could not pass a real calibration.
    """
    from tests.support.models.random_checkpoints import write_gigaam_checkpoint  # Imports torch.

    checkpoint_paths = [
        write_gigaam_checkpoint(data_directory / "random-gigaam"),
        download_checkpoint("wav2vec2-english"),
        download_checkpoint("whisper-small"),
    ]
    cache = CalibrationCache(DataDirectory(data_directory))
    for path in checkpoint_paths:
        model = load_model(path)
        state = CalibrationState()
        state.add_counts(get_fastest_config(model), compared=MIN_CALIBRATION_CHARACTERS, mismatched=0)
        cache.write_state(model.calibration_key, "en", state)
    return checkpoint_paths


def _write_long_recording(directory: Path, minutes: int) -> Path:
    """Write `minutes` of looped calls to a stereo FLAC file in `directory`, and return its path."""
    mono, _ = soundfile.read(get_long_call_path(), dtype="int16")
    stereo = np.stack([mono, mono], axis=1)[: SOURCE_MINUTES * 60 * SAMPLE_RATE]
    minute_blocks = np.split(stereo, SOURCE_MINUTES)
    audio_path = directory / "long.flac"
    with soundfile.SoundFile(audio_path, "w", SAMPLE_RATE, channels=2) as file:
        for minute in range(minutes):
            file.write(minute_blocks[minute % SOURCE_MINUTES])
    return audio_path


if __name__ == "__main__":
    run_benchmarks({"long_import": measure_long_import, "three_models": measure_three_models})
