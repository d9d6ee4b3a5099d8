"""Distribution of a batch's clips over CPU cores."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from threading import Barrier

import torch

from earmark.audio.samples import Waveform


def map_over_cores[Result](
    function: Callable[[Sequence[Waveform]], Sequence[Result]],
    clips: Sequence[Waveform],
    device: torch.device,
) -> list[Result]:
    """Apply the batch `function` to `clips`, and return one result per clip.

    A GPU receives one batch. On a CPU, each worker thread takes one clip at a time, which needs neither
    padding nor synchronization between cores.
    """
    if device.type != "cpu" or len(clips) == 1:
        return list(function(clips))
    is_autocast_enabled = torch.is_autocast_enabled("cpu")

    def process_clip(clip: Waveform) -> Result:
        # Both modes are thread-local, so each worker must enter them.
        with torch.inference_mode(), torch.autocast("cpu", enabled=is_autocast_enabled):
            return function([clip])[0]

    core_count = torch.get_num_threads()
    # Rounding down to a power of two limits the number of cached executors.
    worker_count = min(core_count, 2 ** (len(clips).bit_length() - 1))
    executor = _get_executor(worker_count, core_count // worker_count)
    longest_first = sorted(range(len(clips)), key=lambda index: -len(clips[index]))
    futures = {index: executor.submit(process_clip, clips[index]) for index in longest_first}
    try:
        return [futures[index].result() for index in range(len(clips))]
    finally:  # so that Ctrl-C does not wait for the remaining clips
        for future in futures.values():
            future.cancel()


@cache
def _get_executor(worker_count: int, threads_per_worker: int) -> ThreadPoolExecutor:
    default_thread_count = torch.get_num_threads()
    all_workers_started = Barrier(worker_count)

    def initialize_worker(_index: int) -> None:
        # A thread adopts the default count at its first torch call, which would override the next line.
        torch.get_num_threads()
        torch.set_num_threads(threads_per_worker)
        all_workers_started.wait()

    executor = ThreadPoolExecutor(worker_count)
    list(executor.map(initialize_worker, range(worker_count)))
    torch.set_num_threads(default_thread_count)  # the workers' calls also changed the process default
    return executor
