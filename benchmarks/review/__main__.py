"""python -m benchmarks.review."""

from benchmarks.harness import run_benchmarks
from benchmarks.review.crash_recovery import measure_crash_recovery
from benchmarks.review.editor_latency import measure_editor_latency
from benchmarks.review.prioritization import measure_prioritization
from benchmarks.review.recording_page import measure_recording_page
from benchmarks.review.scale import measure_latency_at_scale

if __name__ == "__main__":
    run_benchmarks(
        {
            "accept": measure_editor_latency,
            "recording_page": measure_recording_page,
            "scale": measure_latency_at_scale,
            "crashes": measure_crash_recovery,
            "order": measure_prioritization,
        }
    )
