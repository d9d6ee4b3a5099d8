"""Fixtures that run the real server in the test process."""

from contextlib import ExitStack

import pytest

from annotate.accounts import save_account
from tests.support.in_process_app import PASSWORD, configure_space, run_app_in_process
from tests.support.mocks.fake_space import FakeSpaceHub


@pytest.fixture
def launch_server(monkeypatch):
    """Return a function that starts the app with the current environment and returns a RunningApp."""
    with ExitStack() as stack:
        yield lambda: stack.enter_context(run_app_in_process(monkeypatch))


@pytest.fixture
def authenticated_server(workspace, launch_server):
    """Return a server with the accounts "admin" and "reviewer"."""
    for name in ("admin", "reviewer"):
        save_account(workspace, name, PASSWORD, is_admin=name == "admin")
    return launch_server()


@pytest.fixture
def space_hub(tmp_path, monkeypatch):
    """Make this process a Space, and return its mock Hub."""
    with FakeSpaceHub(tmp_path / "hub") as hub:
        configure_space(hub, monkeypatch)
        yield hub
        hub.shutdown()
