"""Int8 weights on disk, so that a later start maps them instead of reading and converting float32."""

import hashlib
import json
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import ZipFile

from earmark.checkpoints.metadata import list_weight_files
from earmark.settings import DataDirectory
from earmark.utils.files import read_text, replace_atomically

if TYPE_CHECKING:
    from earmark.kernels.quantization import NamedTensors, TensorMemoizer

logger = logging.getLogger(__name__)

MAX_CACHE_BYTES = 4 * 10**9
ABANDONED_FILE_SECONDS = 3600  # no write takes this long, so its process was killed
_CONVERSION_PACKAGES = ("kernels", "models")  # whose source code determines the stored tensors


class WeightCache:
    """One file per checkpoint, of which the least recently used are deleted to stay within a size limit."""

    def __init__(self, data_directory: DataDirectory, max_bytes: int = MAX_CACHE_BYTES) -> None:
        """Create a cache of at most `max_bytes` in `data_directory`."""
        self._data_directory = data_directory
        self._directory = data_directory.weight_cache_directory
        self._max_bytes = max_bytes

    def create_memoizer(self, checkpoint_path: Path) -> "TensorMemoizer":
        """Return a memoizer for the present content of `checkpoint_path`. Call this before loading it."""
        return partial(self._load_or_convert, checkpoint_path, _describe_files(checkpoint_path))

    def delete_weights(self, checkpoint_path: Path) -> None:
        """Delete what is stored for `checkpoint_path`, which need not exist any more."""
        for path in self._directory.glob(f"{_compute_digest(str(checkpoint_path.absolute()))}-*.pt"):
            _delete_file(path)

    def _load_or_convert(
        self, checkpoint_path: Path, file_states: object, convert_tensors: Callable[[], "NamedTensors"]
    ) -> "NamedTensors":
        from earmark.kernels.jit.instruction_sets import get_instruction_set

        content_digest = _compute_digest([file_states, get_instruction_set().name, _compute_code_digest()])
        path = self._directory / f"{_compute_digest(str(checkpoint_path.absolute()))}-{content_digest}.pt"
        if path.exists():
            try:
                return _read_tensors(path)
            except Exception as error:  # zipfile and torch raise a dozen types for a damaged file
                logger.info("Converting %s again, because %s is unreadable: %r", checkpoint_path, path, error)
        tensors = convert_tensors()
        self.delete_weights(checkpoint_path)
        try:
            self._write_tensors(path, tensors)
        except (OSError, RuntimeError) as error:  # torch reports a full disk as a RuntimeError
            logger.warning("The int8 weights of %s could not be cached: %s", checkpoint_path, error)
        return tensors

    def _write_tensors(self, path: Path, tensors: "NamedTensors") -> None:
        import torch

        required_bytes = sum(tensor.nbytes for tensor in tensors.values())
        if required_bytes > self._max_bytes:
            return
        self._data_directory.create_root()
        self._directory.mkdir(exist_ok=True)
        self._evict_to_fit(required_bytes)
        # Unlike safetensors, this format aligns tensors to cache lines and has checksums.
        with replace_atomically(path) as temporary_path:
            torch.save(tensors, temporary_path)

    def _evict_to_fit(self, required_bytes: int) -> None:
        for path in self._directory.glob(".*.tmp"):
            if time.time() - path.stat().st_mtime > ABANDONED_FILE_SECONDS:
                _delete_file(path)
        total_bytes = required_bytes
        for path in sorted(self._directory.glob("*.pt"), key=lambda path: -path.stat().st_mtime_ns):
            total_bytes += path.stat().st_size
            if total_bytes > self._max_bytes:
                _delete_file(path)


def _read_tensors(path: Path) -> "NamedTensors":
    """Verify the checksums in `path`, mark it as recently used, and map its tensors."""
    import torch

    with ZipFile(path) as archive:
        if damaged_member := archive.testzip():
            raise ValueError(f"{damaged_member} has a wrong checksum")
    with suppress(OSError):  # a read-only cache is still usable
        path.touch()
    tensors: NamedTensors = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    return tensors


def _delete_file(path: Path) -> None:
    with suppress(OSError):  # another process deleted it, or on Windows has it mapped
        path.unlink()


def _describe_files(checkpoint_path: Path) -> list[tuple[str, int, int, int]]:
    """Return metadata that changes whenever a weight file or config.json is rewritten."""
    # A transformers checkpoint is loaded from its directory, even if one of its files is named.
    directory = checkpoint_path if checkpoint_path.is_dir() else checkpoint_path.parent
    paths = [
        *list_weight_files(checkpoint_path),
        *list_weight_files(directory),
        *directory.glob("config.json"),
    ]
    statuses = {str(path.resolve()): path.stat() for path in paths if path.exists()}
    # A copy can preserve the modification time, but not the status change time.
    return [
        (name, status.st_size, status.st_mtime_ns, status.st_ctime_ns) for name, status in statuses.items()
    ]


@cache
def _compute_code_digest() -> str:
    """Return a digest of the code that names and converts the tensors."""
    package_directory = Path(__file__).parents[1]
    paths = [
        path for name in _CONVERSION_PACKAGES for path in sorted((package_directory / name).rglob("*.py"))
    ]
    return _compute_digest([version("transformers"), *map(read_text, paths)])


def _compute_digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:20]
