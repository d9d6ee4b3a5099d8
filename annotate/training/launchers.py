"""Launchers, which start a training program and control it afterward."""

import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import psutil

from earmark.utils.exit_causes import FAILURE_FILE_VARIABLE
from storage.column_types import ProcessIdentity

SOURCE_ROOT = Path(__file__).parents[2]  # a Space runs from a checkout that is not installed
START_TIME_TOLERANCE_SECONDS = 2
TRAINING_NICENESS = 15


@dataclass(frozen=True)
class TrainingCommand:
    """An invocation of `python -m MODULE`."""

    module: str
    arguments: list[str]
    data_directory: Path  # where the program finds the catalog and the registered models
    log_path: Path
    failure_path: Path  # empty until the program writes the cause of its failure


@dataclass(frozen=True)
class LaunchedProcess:
    """A started program. `wait` blocks until it exits, and returns its exit code."""

    identity: ProcessIdentity
    wait: Callable[[], int]


class Launcher(Protocol):
    """Starts training programs that outlive the application."""

    def launch_command(self, command: TrainingCommand) -> LaunchedProcess:
        """Start `command`."""

    def is_running(self, identity: ProcessIdentity | None) -> bool:
        """Check a process, which an earlier instance of the application may have started."""

    def kill_process(self, identity: ProcessIdentity | None) -> None:
        """Stop a process immediately, if it is running."""


class SubprocessLauncher:
    """Runs training on this machine, in its own session and at low CPU priority."""

    def launch_command(self, command: TrainingCommand) -> LaunchedProcess:
        """Start `command` with this interpreter, and write its output to `command.log_path`."""
        # -P prevents a finetune.py in the working directory from shadowing the package.
        arguments = [sys.executable, "-P", "-m", command.module, *command.arguments]
        environment = os.environ.copy()
        environment["EARMARK_HOME"] = str(command.data_directory)
        environment[FAILURE_FILE_VARIABLE] = str(command.failure_path)
        command.failure_path.write_bytes(b"")
        import_paths = [str(SOURCE_ROOT), environment.get("PYTHONPATH")]
        environment["PYTHONPATH"] = os.pathsep.join(path for path in import_paths if path)
        with command.log_path.open("wb") as log_file:
            process = subprocess.Popen(
                arguments, env=environment, stdout=log_file, stderr=log_file, start_new_session=True
            )
        # Reviewers' requests are served first. The priority class exists only on Windows.
        psutil.Process(process.pid).nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", TRAINING_NICENESS))
        return LaunchedProcess(get_process_identity(process.pid), process.wait)

    def is_running(self, identity: ProcessIdentity | None) -> bool:
        """Check whether the process exists and has not exited."""
        return _find_process(identity) is not None

    def kill_process(self, identity: ProcessIdentity | None) -> None:
        """Kill the process, unless it is the application itself, which owns a run during its export."""
        process = _find_process(identity)
        if process and process.pid != os.getpid():
            with suppress(psutil.NoSuchProcess):
                process.kill()


def get_process_identity(pid: int) -> ProcessIdentity:
    """Return `pid` with its start time, which distinguishes it from a later process with the same ID."""
    return ProcessIdentity(pid, psutil.Process(pid).create_time())


def _find_process(identity: ProcessIdentity | None) -> psutil.Process | None:
    if identity is None:
        return None
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(identity.pid)
        is_same_process = abs(process.create_time() - identity.start_time) < START_TIME_TOLERANCE_SECONDS
        if is_same_process and process.status() != psutil.STATUS_ZOMBIE:
            return process
    return None
