"""Every way to start the app, from a copy outside the repository."""

import shutil
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import pytest

from tests.support.polling import wait_until
from tests.support.server import REPOSITORY_ROOT, Server

pytestmark = pytest.mark.packaging

PACKAGE_NAMES = ("annotate", "demo", "earmark", "finetune", "storage")
ROOT_FILE_NAMES = ("app.py", "pyproject.toml", "requirements.txt", "README.md", "LICENSE", ".gitignore")


@pytest.fixture
def checkout_directory(tmp_path):
    directory = tmp_path / "checkout"
    for name in PACKAGE_NAMES:
        shutil.copytree(
            REPOSITORY_ROOT / name, directory / name, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ROOT_FILE_NAMES:
        shutil.copy(REPOSITORY_ROOT / name, directory)
    return directory


def assert_library_responds(server):
    assert server.call_rpc("library", "list_recordings")["recordings"] == []


def list_package_files(directory):
    paths = (path for name in PACKAGE_NAMES for path in (directory / name).rglob("*"))
    return {path.relative_to(directory) for path in paths if path.is_file()}


def test_wheel_built_from_git_contains_every_file(checkout_directory, data_directory, tmp_path):
    git_command = [
        "git",
        "-C",
        checkout_directory,
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.org",
    ]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Add all files"]):
        subprocess.run([*git_command, *arguments], check=True)
    site_directory = tmp_path / "site"
    pip_options = [
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
        "--no-compile",
        "--target",
        site_directory,
    ]
    git_url = f"git+{checkout_directory.as_uri()}"
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", *pip_options, git_url], check=True)
    assert list_package_files(site_directory) == list_package_files(checkout_directory)

    command = [site_directory / "bin/earmark", "serve"]
    with Server(data_directory, command, tmp_path, PYTHONPATH=str(site_directory)) as server:
        assert_library_responds(server)
        script_path = site_directory / "demo/static/js/review/index.js"
        assert "mount" in server.client.get(f"/gradio_api/file={script_path}").text


def test_python_app_py_serves_the_app(checkout_directory, data_directory):
    with Server(data_directory, [sys.executable, "app.py"], checkout_directory) as server:
        assert_library_responds(server)
        assert server.client.get(f"/gradio_api/file={data_directory}/earmark.db").status_code == 403


def test_gradio_app_py_reloads_after_an_edit(checkout_directory, data_directory):
    layout_path = checkout_directory / "demo/ui/layout.py"
    edited_source = layout_path.read_text("utf-8").replace("# Earmark", "# Reloaded")
    command = [Path(sysconfig.get_path("scripts"), "gradio"), "app.py"]
    with Server(data_directory, command, checkout_directory) as server:

        def edit_and_check_reloaded():
            # The edit is repeated, because the file watcher misses one that precedes its startup.
            layout_path.write_text(edited_source, "utf-8")
            time.sleep(2)
            return "# Reloaded" in server.client.get("/config").text

        wait_until(edit_and_check_reloaded, timeout_seconds=40)
        assert_library_responds(server)
        # The catalog predates the reload, and the reloaded handler must still catch its errors.
        (description,) = server.call_rpc("transcribe", "describe_models", models=["<unknown>"])["models"]
        assert "is not a catalog name" in description["error"]
