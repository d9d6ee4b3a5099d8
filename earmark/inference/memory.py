"""Control of the garbage collector, and release of freed heap memory to the operating system."""

import atexit
import ctypes
import gc
import platform
import sys

COMMAND_GC_THRESHOLD = 100_000  # allocations between collections


def reduce_garbage_collection() -> None:
    """Collect seldom, and not at exit. Scanning torch's objects takes a sixth of a short command's time."""
    gc.set_threshold(COMMAND_GC_THRESHOLD)
    atexit.register(_skip_final_collection)


def _skip_final_collection() -> None:
    if "triton" not in sys.modules:  # its bindings would report their uncollected objects on stderr
        gc.freeze()


def release_free_memory() -> None:
    """Trim the heap. After a model is converted or evicted, glibc would otherwise retain gigabytes."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
