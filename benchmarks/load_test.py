"""python -m benchmarks.load_test: 20 concurrent visitors, then an overload, while 3 reviewers save."""

import json
import sys
import threading
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import psutil
import soundfile
from starlette.requests import HTTPConnection

from benchmarks.harness import Results, get_long_call_path, run_benchmarks
from benchmarks.review.client import accept_segment, lease_segment
from benchmarks.review.seed_database import create_temporary_workspace, seed_database
from demo.auth.backends import HuggingFaceAuth, Identity
from demo.auth.permissions import Role
from demo.server.launch import create_app_context, launch_app
from demo.server.security import VISITOR_COOKIE
from demo.ui.layout import build_page
from earmark.audio.flac import encode_flac
from earmark.audio.samples import SAMPLE_RATE, Waveform
from earmark.settings import Settings
from storage.tables import JobState
from tests.support.server import Server

MODEL_NAME = "wav2vec2-english"
REVIEWER_COUNT = 3
REVIEWER_HEADER = "reviewer"
UPLOAD_DURATIONS_SECONDS = 2 * (290,) + 17 * (40,)  # The twentieth visitor uploads the short clip.
SHORT_CLIP_SECONDS = 3
SHORT_CLIP_DELAY_SECONDS = 15
OVERLOAD_UPLOAD_SECONDS = 40
SERVER_COMMAND = (sys.executable, "-c", "from benchmarks.load_test import serve_app; serve_app()")


@dataclass(frozen=True)
class _VisitResult:
    """The outcome of one visitor's transcription. A rejected one has only `rejection_message`."""

    is_done: bool = False
    saw_queue_position: bool = False
    seconds: float = 0
    rejection_message: str | None = None


class _HeaderAuth(HuggingFaceAuth):
    """Admits reviewers without a bucket, so that save latency is that of the local commit."""

    async def authenticate_request(self, connection: HTTPConnection) -> Identity:
        name = connection.headers.get(REVIEWER_HEADER)
        return Identity(name, Role.REVIEWER if name else Role.VISITOR)


def serve_app() -> None:
    """Run the app with header-based authentication. This is the entry point of SERVER_COMMAND."""
    context = create_app_context(Settings())
    context.auth_backend = _HeaderAuth(context.workspace)
    launch_app(build_page(context), context)


def measure_load(
    upload_durations_seconds: Sequence[int] = UPLOAD_DURATIONS_SECONDS, overload_visitor_count: int = 15
) -> Results:
    """Send a Space one visitor per upload duration, a short clip, then `overload_visitor_count` more."""
    calls, _ = soundfile.read(get_long_call_path(), dtype="float32")
    stop_event = threading.Event()
    with create_temporary_workspace() as workspace:
        seed_database(workspace, segment_count=50_000)
        with (
            Server(workspace.directory, SERVER_COMMAND, SPACE_ID="owner/space") as server,
            ThreadPoolExecutor(max_workers=40) as executor,
        ):

            def transcribe_excerpt(seconds: int, offset_seconds: int) -> _VisitResult:
                start = offset_seconds * SAMPLE_RATE
                return _transcribe_as_visitor(server, calls[start : start + seconds * SAMPLE_RATE])

            transcribe_excerpt(20, 0)  # Loads the model.
            idle_visit = transcribe_excerpt(SHORT_CLIP_SECONDS, 2)
            review_futures = [
                executor.submit(_time_saves, server, f"reviewer-{index}", stop_event)
                for index in range(REVIEWER_COUNT)
            ]
            peak_future = executor.submit(_monitor_peak_memory_gb, server.process.pid, stop_event)
            try:
                pending_visits = executor.map(transcribe_excerpt, upload_durations_seconds, range(100))
                time.sleep(SHORT_CLIP_DELAY_SECONDS)
                short_visit = transcribe_excerpt(SHORT_CLIP_SECONDS, 2)
                overload_durations = overload_visitor_count * [OVERLOAD_UPLOAD_SECONDS]
                overload_visits = list(executor.map(transcribe_excerpt, overload_durations, range(100, 200)))
                visits = [*pending_visits, short_visit]
            finally:
                stop_event.set()
            save_latencies_ms = [latency for future in review_futures for latency in future.result()]
    return {
        "finished": sum(visit.is_done for visit in visits),
        "saw_queue_position": sum(visit.saw_queue_position for visit in visits),
        "seconds": {
            "short_when_idle": idle_visit.seconds,
            "short_under_load": short_visit.seconds,
            "longest": max(visit.seconds for visit in visits),
        },
        "rejections": [visit.rejection_message for visit in overload_visits if visit.rejection_message],
        "peak_gb": peak_future.result(),
        "saves": len(save_latencies_ms),
        "save_ms": {
            f"p{rank}": round(float(np.percentile(save_latencies_ms, rank))) for rank in (50, 95, 100)
        },
    }


def _transcribe_as_visitor(server: Server, waveform: Waveform) -> _VisitResult:
    """Upload `waveform` and poll its job, with the requests and polling intervals of the page."""
    session_id = uuid.uuid4().hex
    headers = {"cookie": f"{VISITOR_COOKIE}={session_id}"}
    start_time = time.perf_counter()

    def trigger_event(api_name: str, *inputs: object) -> Any:
        body = {"data": inputs, "session_hash": session_id}
        server.client.post(f"/gradio_api/call/{api_name}", json=body, headers=headers).raise_for_status()
        event_stream = server.client.get(f"/gradio_api/queue/data?session_hash={session_id}").text
        last_output_line = [line for line in event_stream.splitlines() if '"output"' in line][-1]
        return json.loads(last_output_line.removeprefix("data: "))["output"]

    files = {"files": ("clip.flac", encode_flac(waveform))}
    (upload_path,) = server.client.post("/gradio_api/upload", files=files, headers=headers).json()
    trigger_event("select_file", [{"path": upload_path, "meta": {"_type": "gradio.FileData"}}])
    if error := trigger_event("start_transcription", None, [MODEL_NAME], "en", None, False).get("error"):
        return _VisitResult(rejection_message=error)

    job = server.call_rpc("transcribe", "list_transcribe_jobs", headers)["recent"][0]
    saw_queue_position = False
    while job["state"] == JobState.RUNNING:
        request_time = time.perf_counter()
        job = server.call_rpc("transcribe", "get_transcription", headers, job_id=job["id"])["results"]["job"]
        is_queued = job["queue_position"] > 0
        saw_queue_position |= is_queued
        time.sleep(max(1 if is_queued else 0.3, 3 * (time.perf_counter() - request_time)))
    elapsed_seconds = round(time.perf_counter() - start_time, 1)
    return _VisitResult(job["state"] == JobState.DONE, saw_queue_position, elapsed_seconds)


def _time_saves(server: Server, reviewer: str, stop_event: threading.Event) -> list[float]:
    """Save a segment every half second until `stop_event`, and return each save's latency in milliseconds."""

    def call_rpc(component: str, method: str, **params: Any) -> Any:
        return server.call_rpc(component, method, {REVIEWER_HEADER: reviewer}, **params)

    latencies_ms = []
    while not stop_event.wait(0.5):
        segment_id = lease_segment(call_rpc, reviewer)
        start_time = time.perf_counter()
        accept_segment(call_rpc, reviewer, segment_id, "a")
        latencies_ms.append(1000 * (time.perf_counter() - start_time))
    return latencies_ms


def _monitor_peak_memory_gb(process_id: int, stop_event: threading.Event) -> float:
    peak_bytes = 0
    while not stop_event.wait(0.2):
        peak_bytes = max(peak_bytes, psutil.Process(process_id).memory_info().rss)
    return round(peak_bytes / 1e9, 1)


if __name__ == "__main__":
    run_benchmarks({"load": measure_load})
