"""The cores, memory and disk that this process may use. In a container, system calls report the host's."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from earmark.settings import Settings

CGROUP_MEMORY_LIMIT_PATH = Path("/sys/fs/cgroup/memory.max")
BYTES_PER_GB = 1e9


def count_available_cores() -> int:
    """Count the cores that this process may run on."""
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else int(psutil.cpu_count() or 1)


def get_memory_limit_bytes(settings: Settings) -> int:
    """Return the smallest of the machine's RAM, the container's limit and a Space's MEMORY variable."""
    limits: list[int] = [psutil.virtual_memory().total]
    with suppress(OSError, ValueError):  # absent outside a container, and "max" without a limit
        limits.append(int(CGROUP_MEMORY_LIMIT_PATH.read_text()))
    if settings.space_memory_bytes:
        limits.append(settings.space_memory_bytes)
    return min(limits)


def get_free_disk_bytes(settings: Settings) -> int:
    """Return the bytes that the data directory can still grow by. On a Space, this scans the used files."""
    free_bytes = shutil.disk_usage(settings.home).free
    if not settings.space_disk_gb:
        return free_bytes
    from huggingface_hub import constants

    directories = [settings.home, Path(constants.HF_HUB_CACHE)]
    if settings.zero_gpu:
        directories.append(settings.zero_gpu_offload_directory.expanduser())
    return min(free_bytes, round(settings.space_disk_gb * BYTES_PER_GB) - _sum_file_bytes(directories))


def _sum_file_bytes(directories: Iterable[Path]) -> int:
    total_bytes = 0
    for directory in directories:
        for parent, _, file_names in os.walk(directory):
            for file_name in file_names:
                with suppress(FileNotFoundError):  # deleted since it was listed
                    total_bytes += Path(parent, file_name).lstat().st_size
    return total_bytes
