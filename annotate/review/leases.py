"""Segment leases, which prevent two clients (browser tabs) from receiving the same segment."""

import time

from sqlalchemy import delete
from sqlalchemy.orm import Session

from storage.tables import Lease

LEASE_DURATION_SECONDS = 300


def acquire_lease(session: Session, segment_id: int, client_id: str) -> bool:
    """Acquire or renew the lease on `segment_id`. Return False if another client holds it."""
    now = time.time()
    lease = session.get(Lease, segment_id)
    if lease and lease.client_id != client_id and lease.expires_at > now:
        return False
    session.merge(Lease(segment_id=segment_id, client_id=client_id, expires_at=now + LEASE_DURATION_SECONDS))
    return True


def release_leases(session: Session, client_id: str) -> None:
    """Release the leases of `client_id`, and the expired leases of all clients."""
    session.execute(delete(Lease).where((Lease.client_id == client_id) | (Lease.expires_at < time.time())))
