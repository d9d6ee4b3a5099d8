"""Shared fixtures. Each imports what it needs, so that a test loads only the layers that it uses."""

import gc
import os
import sys
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import hypothesis
import pytest

# The pytest-xdist workers share the cores. torch reads this on import, and subprocesses inherit it.
os.environ["OMP_NUM_THREADS"] = "1"

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(hypothesis.HealthCheck),
    phases=[hypothesis.Phase.explicit, hypothesis.Phase.generate, hypothesis.Phase.shrink],
)
hypothesis.settings.load_profile("seeded")


class CliResult(NamedTuple):
    """The outcome of one `earmark` command."""

    exit_code: int
    stdout: str
    stderr: str


def pytest_collection_finish():
    """Exclude the imported modules from garbage collection, which would otherwise rescan them many times."""
    gc.freeze()


def pytest_unconfigure():
    """Make the modules collectable again, or native extensions report leaks at exit."""
    gc.unfreeze()


@pytest.fixture(autouse=True)
def data_directory(tmp_path, monkeypatch):
    """Return the test's data directory. Entry points read it from EARMARK_HOME, never the developer's own."""
    directory = tmp_path / "home"
    monkeypatch.setenv("EARMARK_HOME", str(directory))
    return directory


@pytest.fixture
def settings(data_directory):
    from earmark.settings import Settings

    return Settings(home=data_directory)


@pytest.fixture
def catalog(settings):
    from earmark.checkpoints.catalog import Catalog

    return Catalog(settings.data_directory)


@pytest.fixture
def workspace(settings):
    from annotate.workspace import Workspace

    workspace = Workspace(settings)
    yield workspace
    workspace.services.shutdown_event.set()
    for thread in list(workspace.services.scheduler.active_jobs.values()):
        thread.join()
    workspace.close()


@pytest.fixture
def add_fake_model(data_directory):
    """Return `add_fake_model(name, text, languages, **options)`, which returns the model's FakeRecognizer."""
    from tests.support.mocks.fake_recognizer import register_fake_model

    return partial(register_fake_model, data_directory)


@pytest.fixture
def run_cli(monkeypatch, capfd):
    """Return a function that runs `earmark ARGUMENTS...` in this process and returns a CliResult."""
    from demo.cli.main import main

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["earmark", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return CliResult(int(exit_info.value.code or 0), *capfd.readouterr())

    return run_command


@pytest.fixture(scope="session")
def speech_directory():
    if not os.environ.get("EARMARK_TEST_SPEECH"):
        pytest.skip("EARMARK_TEST_SPEECH does not name a directory of speech datasets")
    return Path(os.environ["EARMARK_TEST_SPEECH"]).resolve()


@pytest.fixture(scope="session")
def create_gigaam_checkpoint(tmp_path_factory):
    """Return a function from a model size to the path of a randomly initialized GigaAM best.pt."""
    from tests.support.models.random_checkpoints import write_gigaam_checkpoint

    checkpoint_paths = []

    @cache
    def create_checkpoint(size):
        checkpoint_path = write_gigaam_checkpoint(tmp_path_factory.mktemp(size), size) / "best.pt"
        checkpoint_paths.append(checkpoint_path)
        return checkpoint_path

    yield create_checkpoint
    for checkpoint_path in checkpoint_paths:  # up to gigabytes each, which pytest would retain
        checkpoint_path.unlink()


@pytest.fixture
def start_fake_hub(monkeypatch, tmp_path):
    """Return a function that redirects the Hub client to a FakeHub, with an empty cache, and returns it."""
    from tests.support.mocks.fake_hub import FakeHub, redirect_hub

    hub = FakeHub()
    cache_directory = tmp_path / "cache"

    def start_hub():
        redirect_hub(hub, monkeypatch, cache_directory)
        return hub

    yield start_hub
    hub.shutdown()
    hub.server_close()
    for blob_path in cache_directory.glob("*/blobs/*"):
        blob_path.unlink()


@pytest.fixture
def fake_hub(start_fake_hub):
    return start_fake_hub()


@pytest.fixture
def set_torch_thread_count():
    """Return `torch.set_num_threads`, and restore the thread count after the test."""
    import torch

    thread_count = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(thread_count)
