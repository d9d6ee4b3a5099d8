"""Saving a run's state, so that a killed run resumes."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from filelock import FileLock, Timeout

from earmark.errors import EarmarkError
from earmark.utils.files import replace_atomically
from finetune.training.averaging import load_weights
from finetune.training.migration import migrate_state
from finetune.training.optimization import TrainingStep
from finetune.training.state import RunState, deserialize_state, serialize_state

STATE_FILE_NAME = "state.pt"
FORMAT_VERSION = 2
FIRST_SAVE_SECONDS_PER_BYTE = 1e-7  # of trainable weights; used until a save has been timed
SAVE_INTERVAL_FACTOR = 50  # times the duration of a save, so that saving takes 2% of the time


@contextmanager
def lock_work_directory(directory: Path, *, is_owner: bool = True) -> Iterator[Path]:
    """Lock `directory` for one run. It is deleted afterwards, unless it holds a state to resume."""
    if not is_owner:
        yield directory
        return
    directory.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(directory / "lock").acquire(blocking=False)
    except Timeout:
        raise EarmarkError(f"Another run is already working in {directory}.") from None
    try:
        with lock:
            yield directory
    finally:
        if not (directory / STATE_FILE_NAME).exists():
            shutil.rmtree(directory, ignore_errors=True)


class Checkpointer:
    """Reads and writes state.pt. `run_hashes` identifies the data and options, by format version."""

    def __init__(self, directory: Path, step: TrainingStep, run_hashes: dict[int, str]) -> None:
        self.path = directory / STATE_FILE_NAME
        self._step, self._run_hashes = step, run_hashes
        self._next_save_time = time.monotonic() + FIRST_SAVE_SECONDS_PER_BYTE * step.gradients.nbytes

    def restore_state(self) -> RunState:
        """Load the weights and the optimizer, and return the saved state, or a new one if there is none."""
        state = self._read_state() if self.path.exists() else RunState()
        if self._step.average_over_ranks(state.trainer.step) != state.trainer.step:
            raise EarmarkError(f"To resume on several machines, copy {self.path.parent} to each of them.")
        return state

    def _read_state(self) -> RunState:
        checkpoint = torch.load(self.path, map_location="cpu", weights_only=True)
        version = checkpoint.get("format", 1)
        if checkpoint["job"] != self._run_hashes.get(version):
            raise EarmarkError(
                f"{self.path.parent} holds an unfinished run with other data or settings.",
                cli_hint="Give those to resume it, or delete that directory, or choose another --out.",
            )
        state = deserialize_state(checkpoint["state"]) if version > 1 else migrate_state(checkpoint["state"])
        load_weights(self._step.parameters, checkpoint["weights"])
        if checkpoint["optimizer"]:
            present = self._step.optimizer.state_dict()
            self._step.optimizer.load_state_dict(present | {"state": checkpoint["optimizer"]["state"]})
        return state

    def is_save_due(self) -> bool:
        """Return whether enough time has passed since the last save."""
        return time.monotonic() >= self._next_save_time

    def save_state(self, state: RunState) -> None:
        """Write `state` atomically, on the main process."""
        if not self._step.accelerator.is_main_process:
            return
        start_time = time.monotonic()
        checkpoint = {
            "format": FORMAT_VERSION,
            "job": self._run_hashes[FORMAT_VERSION],
            "state": serialize_state(state),
            "weights": {} if state.is_finished else self._step.parameters,
            "optimizer": None if state.is_finished else self._step.optimizer.state_dict(),
        }
        # Given a path, torch.save would hide the cause of a failed write.
        with replace_atomically(self.path) as temporary_path, temporary_path.open("wb") as file:
            torch.save(checkpoint, file)
        self._next_save_time = time.monotonic() + SAVE_INTERVAL_FACTOR * (time.monotonic() - start_time)
