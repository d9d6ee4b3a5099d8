"""The real server in the test process, where it can use fake recognizers."""

from contextlib import contextmanager
from dataclasses import dataclass

import gradio as gr
import httpx2
from huggingface_hub import constants
from websockets.sync.client import connect

from annotate.credentials import KeyOwner, create_api_key
from demo.server.context import AppContext
from demo.server.launch import create_app_context, start_server
from demo.ui.layout import build_page
from earmark.settings import Settings
from tests.support.mocks.fake_space import fetch_session_cookies, format_cookie_header
from tests.support.server import RPC_PATH, build_rpc_body, find_free_port

PASSWORD = "a long password"


@dataclass
class RunningApp:
    """A running server, and helpers that send requests to it."""

    context: AppContext
    blocks: gr.Blocks
    url: str

    def create_client(self, cookies=None, headers=None):
        """Return an HTTP client that sends `cookies` and `headers`."""
        headers = {"cookie": format_cookie_header(cookies or {}), **(headers or {})}
        return httpx2.Client(base_url=self.url, headers=headers, trust_env=False, timeout=30)

    def log_in(self, name, password=PASSWORD):
        """Post the login form, and return the response."""
        return self.create_client().post("/login", data={"username": name, "password": password})

    def create_session(self, name=None):
        """Return a client that is logged in as `name`, or one that is not logged in."""
        if self.context.settings.is_space:
            return self.create_client(fetch_session_cookies(self.url, name))
        return self.create_client(dict(self.log_in(name).cookies) if name else None)

    def create_api_key(self, name):
        """Return a new API key of the account, or on a Space the Hub user, `name`."""
        return create_api_key(self.context.workspace, KeyOwner(name, self.context.settings.is_space), "test")

    def create_key_client(self, name):
        """Return a client that sends a new API key of `name`."""
        return self.create_client(headers={"authorization": f"Bearer {self.create_api_key(name)}"})

    def open_websocket(self, client, path):
        """Connect to the WebSocket at `path` with the credentials and origin of the HTTP `client`."""
        names = ("cookie", "authorization", "x-earmark-token", "origin")
        headers = {name: client.headers[name] for name in names if name in client.headers}
        return connect(self.url.replace("http", "ws", 1) + path, additional_headers=headers, proxy=None)

    def get_component(self, elem_id):
        """Return the Gradio component with `elem_id`."""
        (component,) = (block for block in self.blocks.blocks.values() if block.elem_id == elem_id)
        return component

    def call_rpc(self, client, component, method, /, **params):
        """Call an RPC method, and return the whole response."""
        body = build_rpc_body(self.get_component(component)._id, method, params)
        return client.post(RPC_PATH, json=body).json()


@contextmanager
def run_app_in_process(monkeypatch):
    """Start the app with the settings in the environment, and yield a RunningApp."""
    monkeypatch.setenv("GRADIO_TEMP_DIR", "")  # so that the value that the app sets is reverted
    context = create_app_context(Settings())
    blocks = build_page(context)
    port = find_free_port()
    start_server(blocks, context, port=port)
    try:
        yield RunningApp(context, blocks, f"http://127.0.0.1:{port}")
    finally:
        blocks.close(verbose=False)
        context.workspace.services.shutdown_event.set()
        context.server_lock.release()
        if context.workspace.replicator:
            context.workspace.replicator.close()


def configure_space(hub, monkeypatch):
    """Make this process a Space whose Hub is the FakeSpaceHub `hub`."""
    for name, value in hub.get_environment().items():
        monkeypatch.setenv(name, value)
        if hasattr(gr.oauth, name):
            monkeypatch.setattr(gr.oauth, name, value)
    monkeypatch.setattr(constants, "ENDPOINT", hub.url)
    monkeypatch.setattr("gradio.http_server.watchfn_spaces", lambda *_: None)  # the platform's code reloader
    monkeypatch.setattr("storage.replication.replicator.MIN_UPLOAD_INTERVAL_SECONDS", 0.02)
    monkeypatch.setattr("storage.replication.request_budget.REQUESTS_PER_SECOND", 1000)
