"""Request latency with a million stored segments: in the handler alone, and over loopback HTTP."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import numpy as np

from annotate.corpus.library_query import ProgressFilter
from annotate.review.queue import QueueOrder
from benchmarks.harness import Results, create_temporary_directory
from benchmarks.review.client import CallRpc, accept_segment, lease_segment
from benchmarks.review.seed_database import LANGUAGE, seed_database
from demo.api.registry import COMPONENT_ENDPOINTS
from demo.auth.permissions import Role
from demo.auth.principal import Principal
from demo.server.context import AppContext
from earmark.settings import Settings
from tests.support.server import Server

REVIEWER = "reviewer"
REVIEW_ROUND_COUNT = 100
SEARCH_ROUND_COUNT = 5
SEARCH_QUERIES = ("bilan", "кўриб чиқ", "not in any sentence", "ning bilan lar", "va")
LIBRARY_QUERIES = {
    "library_name_search": {"text": "77 wav"},
    "library_name_order": {"order": "name"},
    **{f"library_{progress}": {"progress": progress} for progress in ProgressFilter},
}
UNINDEXED_QUERY = "ññ"  # Too short for the trigram index, and too rare for the scan to stop early.


def measure_latency_at_scale(segment_count: int = 1_000_000) -> Results:
    """Return the 95th-percentile latency in milliseconds of each request, with `segment_count` segments."""
    with create_temporary_directory() as data_directory:
        context = AppContext(Settings(home=data_directory))
        with closing(context.workspace):
            seed_database(context.workspace, segment_count)
            principal = Principal(context, Role.ADMIN, login=None, visitor_cookie=None, address="127.0.0.1")
            handler_latencies = _measure_requests(partial(_call_handler, principal))
            with Server(data_directory) as server:
                return {"server_p95_ms": handler_latencies, "http_p95_ms": _measure_requests(server.call_rpc)}


def _call_handler(principal: Principal, component: str, method: str, **params: Any) -> Any:
    """Call an RPC endpoint in this process, including its validation and serialization."""
    (endpoint,) = (endpoint for endpoint in COMPONENT_ENDPOINTS[component] if endpoint.name == method)
    response = endpoint.handle_call(principal, params)
    if not response["ok"]:
        raise RuntimeError(f"{method} failed: {response['error']}")
    return response["value"]


def _measure_requests(call_rpc: CallRpc) -> dict[str, float]:
    latencies_ms: dict[str, list[float]] = defaultdict(list)

    @contextmanager
    def record_latency(name: str) -> Iterator[None]:
        start_time = time.perf_counter()
        yield
        latencies_ms[name].append(1000 * (time.perf_counter() - start_time))

    segment_id = None
    for round_index in range(REVIEW_ROUND_COUNT):
        order = QueueOrder.PRIORITY if round_index % 2 else QueueOrder.RECORDING
        with record_latency("next"):
            segment_id = lease_segment(call_rpc, REVIEWER, order, after_segment_id=segment_id)
        with record_latency("save"):
            accept_segment(call_rpc, REVIEWER, segment_id, "ha")
        with record_latency("library_page"):
            call_rpc("library", "list_recordings", query={"language": LANGUAGE}, offset=100 * round_index)
    for _ in range(SEARCH_ROUND_COUNT):
        for query in SEARCH_QUERIES:
            with record_latency("search"):
                call_rpc("library", "search_segments", text=query)
        for name, library_query in LIBRARY_QUERIES.items():
            with record_latency(name):
                call_rpc("library", "list_recordings", query=library_query)
        with record_latency("search_two_rare_letters"):
            call_rpc("library", "search_segments", text=UNINDEXED_QUERY)
    return {name: round(float(np.percentile(values, 95)), 1) for name, values in latencies_ms.items()}
