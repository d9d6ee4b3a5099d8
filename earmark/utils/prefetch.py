"""Computation of an iterator's next items in a background thread."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice


def iter_prefetched[Item](items: Iterable[Item], prefetch_count: int) -> Iterator[Item]:
    """Yield `items`, with up to `prefetch_count` computed ahead. An exception is raised at its position."""
    iterator = iter(items)

    def read_item() -> list[Item]:
        return list(islice(iterator, 1))

    executor = ThreadPoolExecutor(1, "prefetch")
    try:
        futures = deque(executor.submit(read_item) for _ in range(prefetch_count))
        while result := futures.popleft().result():
            futures.append(executor.submit(read_item))
            yield result[0]
    finally:
        executor.shutdown(wait=False, cancel_futures=True)
