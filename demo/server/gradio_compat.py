"""Every use of a Gradio internal or wire format in Python. Check this module when upgrading Gradio."""

import json
import time
from collections.abc import Iterator
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import fastapi
import gradio as gr
from gradio.context import LocalContext
from pydantic import JsonValue
from starlette.requests import HTTPConnection, Request

# A client-side event handler that makes its output component visible, with no request to the server.
SHOW_COMPONENT_JS = "() => ({__type__: 'update', visible: true})"

_DOWNLOAD_PREFIX = "/gradio_api/file="
_NAMED_EVENT_PREFIX = "/gradio_api/call/"


class RouteKind(Enum):
    """A class of Gradio routes that share an authorization check."""

    DOWNLOAD = auto()
    UPLOAD = auto()
    RPC_CALL = auto()
    EVENT_CALL = auto()
    OTHER = auto()


class GradioCall(NamedTuple):
    """The target and the file arguments of an event or an RPC call."""

    handler: object  # None if the name matches no handler
    file_paths: list[str]


class MalformedCallError(Exception):
    """A request body that is not in the format of an event or an RPC call."""


def classify_route(path: str) -> RouteKind:
    """Return the kind of the Gradio route at the URL `path`."""
    if path.startswith(_DOWNLOAD_PREFIX):
        return RouteKind.DOWNLOAD
    if path == "/gradio_api/upload":
        return RouteKind.UPLOAD
    if path.startswith("/gradio_api/component_server"):
        return RouteKind.RPC_CALL
    if path.startswith(("/gradio_api/queue/join", _NAMED_EVENT_PREFIX)):
        return RouteKind.EVENT_CALL
    return RouteKind.OTHER


def get_download_path(url_path: str) -> str:
    """Return the file path, or URL, that a download route requests."""
    return url_path.removeprefix(_DOWNLOAD_PREFIX)


def build_file_url(path: Path) -> str:
    """Return the URL, relative to the page, at which Gradio serves the absolute `path`."""
    return _DOWNLOAD_PREFIX.lstrip("/") + quote(path.as_posix())


def parse_upload_response(body: bytes) -> list[str]:
    """Return the cache paths in the response to an upload."""
    return list(json.loads(body))


def parse_call(request: Request, route_kind: RouteKind, body: bytes) -> GradioCall:
    """Find the handler that Gradio would run for `body`; raise MalformedCallError if it cannot be parsed."""
    # Gradio parses other content types as a form, which could name another handler than the JSON does.
    if not request.headers.get("content-type", "").startswith("application/json"):
        raise MalformedCallError("The content type of a call must be application/json.")
    blocks = request.app.get_blocks()
    path = request.scope["path"]
    try:
        payload = json.loads(body)
        if route_kind == RouteKind.RPC_CALL:
            component = blocks.blocks[payload["component_id"]]
            return GradioCall(getattr(component, payload["fn_name"], None), [])
        if path.startswith(_NAMED_EVENT_PREFIX):
            api_name = path.removeprefix(_NAMED_EVENT_PREFIX).split("/")[0]
            handler = next((event.fn for event in blocks.fns.values() if event.api_name == api_name), None)
        else:
            handler = blocks.fns[payload["fn_index"]].fn
    except (ValueError, KeyError, TypeError) as error:
        raise MalformedCallError("The request body does not name an event or an RPC method.") from error
    return GradioCall(handler, list(_iter_file_paths(payload)))


def _iter_file_paths(value: JsonValue) -> Iterator[str]:
    """Yield the path of every object in `value` that Gradio could treat as a file."""
    if isinstance(value, dict):
        if "path" in value:
            yield str(value["path"])
        for child in value.values():
            yield from _iter_file_paths(child)
    elif isinstance(value, list):
        for child in value:
            yield from _iter_file_paths(child)


def is_login_button_handler(handler: object) -> bool:
    """Return whether `handler` is the page load handler that `gr.LoginButton` registers for itself."""
    return getattr(handler, "__func__", None) is gr.LoginButton._check_login_status


def get_current_request() -> gr.Request:
    """Return the request of the running event, for `gr.api` handlers, which take no request parameter."""
    request = LocalContext.request.get()
    if request is None:
        raise RuntimeError("get_current_request was called outside a Gradio event.")
    return request


def has_share_link(request: Request) -> bool:
    """Return whether the app was launched with a gradio.live link."""
    return bool(request.app.get_blocks().share)


def get_oauth_username(connection: HTTPConnection) -> str | None:
    """Return the Hub username of the connection's OAuth session, unless it has none or it has expired."""
    oauth_info = connection.scope.get("session", {}).get("oauth_info", {})
    if oauth_info.get("expires_at", 0) <= time.time():
        return None
    return str(oauth_info["userinfo"]["preferred_username"])


def patch_request_for_zero_gpu() -> None:
    """Give FastAPI requests the `request` attribute of `gr.Request`.

    Gradio passes a FastAPI request to server functions. On ZeroGPU, `spaces` 0.52 and later reads
    `request.request` from it, so without the attribute every RPC call fails with status 500.
    """
    fastapi.Request.request = None  # type: ignore[attr-defined]
