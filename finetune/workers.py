"""Work that is spread over CPU cores, or over the processes of a multi-GPU run."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import batched, chain
from multiprocessing import get_context
from typing import Self

from earmark.utils.resources import count_available_cores

MAX_WORKER_COUNT = 12
MIN_CORE_COUNT = 4  # below this, starting workers costs about as much as they save
MIN_PARALLEL_ITEMS = 16


class WorkerPool:
    """Worker processes for pure Python work, such as beam search. They start on first use."""

    def __init__(self) -> None:
        core_count = count_available_cores()
        self._worker_count = min(core_count, MAX_WORKER_COUNT) if core_count >= MIN_CORE_COUNT else 0
        self._executor: ProcessPoolExecutor | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._executor:
            self._executor.shutdown(cancel_futures=True)

    def map_chunks[Item, Result](
        self, function: Callable[[Sequence[Item]], Iterable[Result]], items: Sequence[Item]
    ) -> Iterator[Result]:
        """Apply the picklable `function` to one chunk of `items` per worker, and yield its results."""
        if not self._worker_count or len(items) < MIN_PARALLEL_ITEMS:
            return iter(function(items))
        if self._executor is None:
            # A fork would copy torch's threads and its CUDA context.
            self._executor = ProcessPoolExecutor(self._worker_count, get_context("spawn"))
        chunks = batched(items, math.ceil(len(items) / self._worker_count))
        return chain.from_iterable(self._executor.map(function, chunks))


def map_over_ranks[Item, Result](
    function: Callable[[Sequence[Item]], list[Result]], items: Sequence[Item]
) -> list[Result]:
    """Apply `function` to this rank's shard of `items`, and return every rank's results in order."""
    from accelerate import PartialState
    from accelerate.utils import gather_object

    state = PartialState()
    rank_count = state.num_processes
    shards = gather_object([function(items[state.process_index :: rank_count])])
    return [shards[index % rank_count][index // rank_count] for index in range(len(items))]
