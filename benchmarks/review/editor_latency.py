"""Latency from Enter until the next segment is editable and audible, on a slow network and a busy server."""

import time
from typing import Any

import numpy as np
from playwright.sync_api import Page, sync_playwright

from annotate.jobs.handlers.import_job import ImportJobSpec
from annotate.jobs.progress import ModelStage
from annotate.jobs.repository import create_job, get_job_status
from annotate.jobs.runner import run_job
from annotate.workspace import Workspace
from benchmarks.harness import Results, get_dataset_directory, get_manifest_path
from benchmarks.review.seed_database import create_temporary_workspace
from storage.tables import JobState
from tests.support.server import PROBE_SCRIPT_PATH, Server, get_chromium_options

NETWORK_CONDITIONS = {"offline": False, "latency": 200, "downloadThroughput": -1, "uploadThroughput": -1}
BACKGROUND_MODEL = "whisper-base"


def measure_editor_latency(accept_count: int = 60) -> Results:
    """Accept `accept_count` segments, one per second, and return latency percentiles in milliseconds."""
    with create_temporary_workspace() as workspace:
        review_spec = ImportJobSpec(paths=[str(get_manifest_path("en-librispeech-other"))])
        run_job(workspace, create_job(workspace, review_spec))
        # The server resumes this job when it starts. Its language keeps it out of the reviewer's queue.
        calls_directory = get_dataset_directory("en-long-calls") / "audio"
        background_spec = ImportJobSpec(
            paths=[str(calls_directory)], models=[BACKGROUND_MODEL], language="fr"
        )
        job_id = create_job(workspace, background_spec)
        with Server(workspace.directory) as server, sync_playwright() as playwright:
            while (initial_count := _count_transcribed_segments(workspace, job_id)) is None:
                time.sleep(1)
            page = playwright.chromium.launch(**get_chromium_options(playwright)).new_page()
            probe = _accept_segments(page, server.url, accept_count)
            if _count_transcribed_segments(workspace, job_id) == initial_count:
                raise RuntimeError(f"{BACKGROUND_MODEL} transcribed no segment during the measurement.")

    playbacks = probe["playbacks"][1:]  # The first playback precedes the first Enter.
    editable_count = len({playback["segmentId"] for playback in playbacks if playback["isEditable"]})
    if editable_count != accept_count:
        raise RuntimeError(f"Only {editable_count} of {accept_count} segments became editable and played.")
    latencies_ms = [
        max(playback["audibleTime"], playback["frameTime"]) - enter_time
        for enter_time, playback in zip(probe["enterTimes"], playbacks, strict=True)
    ]
    return {
        f"p{percentile}_ms": round(float(np.percentile(latencies_ms, percentile)), 1)
        for percentile in (50, 95, 100)
    }


def _accept_segments(page: Page, url: str, accept_count: int) -> Any:
    """Press Enter `accept_count` times in the Review tab, and return what probe.js recorded."""
    page.add_init_script(path=PROBE_SCRIPT_PATH)
    page.goto(url)
    page.get_by_role("tab", name="Review").click()
    page.wait_for_function("probe.playbacks.length")
    page.context.new_cdp_session(page).send("Network.emulateNetworkConditions", NETWORK_CONDITIONS)
    start_time = time.monotonic()
    for elapsed_seconds in range(1, accept_count + 1):
        time.sleep(max(0, start_time + elapsed_seconds - time.monotonic()))
        page.keyboard.press("Enter")
    page.get_by_text("Saved", exact=True).wait_for()
    return page.evaluate("probe")


def _count_transcribed_segments(workspace: Workspace, job_id: str) -> int | None:
    """Return the background job's number of transcribed segments, or None before it starts transcribing."""
    status = get_job_status(workspace, job_id)
    if status.state != JobState.RUNNING:
        raise RuntimeError(f"The background job ended early as {status.state}: {status.failures}")
    progress = status.models.get(BACKGROUND_MODEL)
    if progress is None or progress.stage != ModelStage.TRANSCRIBING:
        return None
    return progress.completed
