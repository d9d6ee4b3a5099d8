"""The app in a subprocess, and Chromium's launch options, for the browser tests and the benchmarks."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import httpx2

if TYPE_CHECKING:
    from playwright.sync_api import Playwright

REPOSITORY_ROOT = Path(__file__).parents[2]
PROBE_SCRIPT_PATH = Path(__file__).with_name("probe.js")
START_TIMEOUT_SECONDS = 90
RPC_PATH = "/gradio_api/component_server"


def find_free_port() -> int:
    """Return a loopback TCP port that nothing listens on."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def build_rpc_body(component_id: int, method: str, params: object) -> dict[str, object]:
    """Return the JSON body that Gradio's client posts to RPC_PATH."""
    return {"component_id": component_id, "fn_name": f"call_{method}", "session_hash": "test", "data": params}


def get_chromium_options(playwright: "Playwright") -> dict[str, Any]:
    """Return launch options for the Chromium on PATH, or else Playwright's, with a synthetic microphone."""
    flags = [
        "--disable-background-networking",
        "--disable-component-update",
        "--use-fake-device-for-media-stream",
    ]
    return {"executable_path": shutil.which("chromium") or playwright.chromium.executable_path, "args": flags}


class Server:
    """The app in its own process, on a port that stays the same across restarts."""

    def __init__(
        self,
        data_directory: Path,
        command: Sequence[str | Path] = (sys.executable, "-m", "demo", "serve"),
        working_directory: Path = REPOSITORY_ROOT,
        **environment: str,
    ) -> None:
        port = find_free_port()
        self.url = f"http://127.0.0.1:{port}"
        self._command = command
        self._working_directory = working_directory
        self._environment = {
            **os.environ,
            "EARMARK_HOME": str(data_directory),
            "GRADIO_SERVER_PORT": str(port),
            **environment,
        }
        limits = httpx2.Limits(keepalive_expiry=2)  # seconds; well before the server closes idle connections
        self.client = httpx2.Client(base_url=self.url, timeout=60, limits=limits, trust_env=False)
        self._component_ids: dict[str, int] = {}

    def __enter__(self) -> Self:
        """Start the server."""
        return self.start()

    def __exit__(self, *_: object) -> None:
        """Kill the server and close the client."""
        self.kill()
        self.client.close()

    def start(self) -> Self:
        """Start the process, and wait until it responds."""
        self.process = subprocess.Popen(
            self._command,
            cwd=self._working_directory,
            env=self._environment,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            self._wait_for_response()
        except BaseException:  # including KeyboardInterrupt, which does not reach the process's own session
            self.kill()
            raise
        return self

    def _wait_for_response(self) -> None:
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx2.TransportError):
                self.client.get("/config")
                return
            time.sleep(0.05)
        raise RuntimeError(f"{self._command} exited, or did not respond within {START_TIMEOUT_SECONDS} s.")

    def kill(self) -> None:
        """Send SIGKILL to the process and its children."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def call_rpc(
        self, component: str, method: str, headers: dict[str, str] | None = None, /, **params: Any
    ) -> Any:
        """Call an RPC method as the page does, and return its value; raise RuntimeError if it fails."""
        if not self._component_ids:
            components = self.client.get("/config").json()["components"]
            self._component_ids = {item["props"].get("elem_id"): item["id"] for item in components}
        body = build_rpc_body(self._component_ids[component], method, params)
        response = self.client.post(RPC_PATH, json=body, headers=headers).raise_for_status().json()
        if not response["ok"]:
            raise RuntimeError(response["error"])
        return response["value"]
