"""Durability of saves while concurrent reviewers work and the server is killed repeatedly."""

import random
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import httpx2
from sqlalchemy import select, text

from benchmarks.harness import Results
from benchmarks.review.client import accept_segment, lease_segment
from benchmarks.review.seed_database import SEEDED_REVIEWER, create_temporary_workspace, seed_database
from storage.tables import Revision
from tests.support.server import Server

MAX_ATTEMPTS = 200
RETRY_DELAY_SECONDS = 0.5


def measure_crash_recovery(reviewer_count: int = 50, kill_count: int = 20) -> Results:
    """Count the acknowledged saves that are lost or duplicated across `kill_count` SIGKILLs."""
    stop_event = threading.Event()
    with create_temporary_workspace() as workspace:
        seed_database(workspace, segment_count=50_000)
        with Server(workspace.directory) as server, ThreadPoolExecutor(reviewer_count) as executor:
            futures = [
                executor.submit(_review_until_stopped, server, f"reviewer-{index}", stop_event)
                for index in range(reviewer_count)
            ]
            try:
                for _ in range(kill_count):
                    time.sleep(random.uniform(1, 3))
                    server.kill()
                    server.start()
            finally:
                stop_event.set()
            acknowledged_saves = {save for future in futures for save in future.result()}
        with workspace.database.read() as session:
            query = select(Revision.segment_id, Revision.text).where(Revision.reviewer != SEEDED_REVIEWER)
            stored_saves = [tuple(row) for row in session.execute(query)]
            integrity = session.scalar(text("PRAGMA integrity_check"))
    return {
        "acknowledged_saves": len(acknowledged_saves),
        "lost_saves": len(acknowledged_saves - set(stored_saves)),
        "duplicated_saves": len(stored_saves) - len({segment_id for segment_id, _ in stored_saves}),
        "integrity": integrity,
    }


def _review_until_stopped(
    server: Server, reviewer: str, stop_event: threading.Event
) -> list[tuple[int, str]]:
    """Save a unique text for one segment after another, and return the acknowledged (ID, text) pairs."""
    call_rpc = partial(_call_with_retries, server)
    acknowledged_saves = []
    while not stop_event.is_set():
        segment_id = lease_segment(call_rpc, reviewer)
        unique_text = uuid.uuid4().hex
        accept_segment(call_rpc, reviewer, segment_id, unique_text)
        acknowledged_saves.append((segment_id, unique_text))
    return acknowledged_saves


def _call_with_retries(server: Server, component: str, method: str, **params: Any) -> Any:
    """Repeat the same request until it gets a response, as the page does."""
    for _ in range(MAX_ATTEMPTS):
        try:
            return server.call_rpc(component, method, **params)
        except httpx2.TransportError:
            time.sleep(RETRY_DELAY_SECONDS)
    raise RuntimeError(f"{method} got no response in {MAX_ATTEMPTS} attempts.")
