"""python -m benchmarks.speed."""

from functools import partial

from benchmarks.harness import run_benchmarks
from benchmarks.speed import inference, latency, short_files, training

if __name__ == "__main__":
    run_benchmarks(
        {
            "whisper_short": inference.measure_whisper_on_clips,
            "whisper_long": inference.measure_whisper_on_calls,
            "whisper_files": short_files.measure_short_files,
            "whisper_turbo": inference.measure_turbo_on_calls,
            "ctc": inference.measure_ctc,
            "gigaam_220m": partial(inference.measure_gigaam, "220m"),
            "gigaam_600m": partial(inference.measure_gigaam, "600m"),
            "train_ctc": training.measure_ctc_training,
            "train_whisper": training.measure_whisper_training,
            "train_gigaam": training.measure_gigaam_training,
            "start": latency.measure_startup,
            "commands": latency.measure_commands,
            "first_row": latency.measure_time_to_first_row,
            "many_clips": latency.measure_bulk_import_and_export,
        }
    )
