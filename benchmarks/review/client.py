"""The review requests that simulated reviewers send, in the page's wire format."""

import uuid
from collections.abc import Callable
from typing import Any

from annotate.review.queue import QueueOrder
from benchmarks.review.seed_database import LANGUAGE

CallRpc = Callable[..., Any]  # Takes a component, a method and its parameters, as Server.call_rpc does.


def lease_segment(
    call_rpc: CallRpc,
    reviewer: str,
    order: QueueOrder = QueueOrder.PRIORITY,
    after_segment_id: int | None = None,
) -> int:
    """Lease the next seeded segment in `order` for `reviewer`, and return its ID."""
    request = {
        "client_id": reviewer,
        "language": LANGUAGE,
        "order": order,
        "after_segment_id": after_segment_id,
    }
    (segment,) = call_rpc("review", "lease_segments", reviewer=reviewer, request=request)["segments"]
    return int(segment["id"])


def accept_segment(call_rpc: CallRpc, reviewer: str, segment_id: int, text: str) -> None:
    """Save `text` as the first revision of a leased segment. Raise RuntimeError on a conflict."""
    submission = {
        "token": uuid.uuid4().hex,
        "segment": segment_id,
        "base": None,
        "action": "accept",
        "text": text,
    }
    (result,) = call_rpc("review", "submit_reviews", reviewer=reviewer, submissions=[submission])
    if result["conflict"]:
        raise RuntimeError(f"The save of leased segment {segment_id} was rejected: {result['conflict']}")
