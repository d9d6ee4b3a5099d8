"""Cross-site request forgery (CSRF) protection, the content security policy (CSP), and body size limits."""

import secrets
from http import HTTPStatus
from urllib.parse import urlsplit

import anyio.to_thread
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection, Request
from starlette.types import Message, Receive

from demo.auth.principal import Principal
from demo.server import gradio_compat
from demo.server.rate_limits import VISITOR_MAX_UPLOAD_MB
from earmark.utils.resources import get_free_disk_bytes

VISITOR_COOKIE = "earmark-visitor"
VISITOR_COOKIE_FLAGS = "Path=/; HttpOnly; Secure; SameSite=None; Partitioned"  # a Space runs in an iframe

MAX_BODY_BYTES = 5_000_000
VISITOR_MAX_BODY_BYTES = 50_000
MULTIPART_OVERHEAD_BYTES = 10_000
DISK_BYTES_PER_UPLOAD_BYTE = 3  # the upload, its staged copy and the stored audio
VISITOR_DISK_RESERVE_BYTES = 1_000_000_000  # free space that visitors' uploads may not use

CROSS_SITE_ALLOWED_PATHS = ("/", "/login/huggingface", "/login/callback")  # targets of links on other sites
# On a Space, Gradio's page would otherwise request fonts from Google.
SAME_ORIGIN_DIRECTIVE = "default-src 'self' blob: data: 'unsafe-inline' 'unsafe-eval'"


class HttpError(Exception):
    """A rejected request, with the response's status code."""

    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


def check_same_origin(connection: HTTPConnection) -> None:
    """Raise HttpError for a cross-site request, unless it is a GET of one of CROSS_SITE_ALLOWED_PATHS."""
    is_allowed_link = (
        connection.scope.get("method") == "GET" and connection.scope["path"] in CROSS_SITE_ALLOWED_PATHS
    )
    if _is_cross_site(connection) and not is_allowed_link:
        raise HttpError(HTTPStatus.FORBIDDEN, "A page from another site cannot use Earmark.")


def _is_cross_site(connection: HTTPConnection) -> bool:
    # Browsers send Sec-Fetch-Site, except for a WebSocket, or over plain HTTP to another machine.
    if fetch_site := connection.headers.get("sec-fetch-site"):
        return fetch_site not in ("same-origin", "none")
    origin = connection.headers.get("origin")
    return origin is not None and urlsplit(origin).netloc != connection.headers.get("host")


async def check_upload(request: Request, principal: Principal) -> None:
    """Raise HttpError if an upload exceeds a visitor's size or rate limit, or the free disk space."""
    context = principal.context
    size_bytes = int(request.headers.get("content-length", 0))
    required_bytes = DISK_BYTES_PER_UPLOAD_BYTE * size_bytes
    if principal.is_visitor:
        if not 0 < size_bytes <= VISITOR_MAX_UPLOAD_MB * 1_000_000 + MULTIPART_OVERHEAD_BYTES:
            raise HttpError(
                HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
                f"Sorry, the demo takes files of up to {VISITOR_MAX_UPLOAD_MB} MB.",
            )
        if not context.visitor_quotas.uploads_by_address.try_acquire(principal.address):
            raise HttpError(
                HTTPStatus.TOO_MANY_REQUESTS,
                "Sorry, that is too many uploads for the demo. Please come back later.",
            )
        required_bytes += VISITOR_DISK_RESERVE_BYTES
    if required_bytes > await anyio.to_thread.run_sync(get_free_disk_bytes, context.settings):
        raise HttpError(HTTPStatus.INSUFFICIENT_STORAGE, "The server's disk is too full for this upload.")


def get_max_body_bytes(principal: Principal) -> int:
    """Return the size limit of a WebSocket message, or of a request body that is not an upload."""
    return VISITOR_MAX_BODY_BYTES if principal.is_visitor else MAX_BODY_BYTES


def limit_body_size(receive: Receive, max_bytes: int) -> Receive:
    """Return an ASGI `receive` that raises HttpError as soon as the body exceeds `max_bytes`."""
    received_bytes = 0

    async def receive_message() -> Message:
        nonlocal received_bytes
        message = await receive()
        received_bytes += len(message.get("body", b""))
        if received_bytes > max_bytes:
            raise HttpError(
                HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
                f"This request is too large: the limit is {max_bytes:,} bytes.",
            )
        return message

    return receive_message


def replay_body(body: bytes, receive: Receive) -> Receive:
    """Return an ASGI `receive` that yields the already consumed `body`, then delegates to `receive`."""
    pending_messages: list[Message] = [{"type": "http.request", "body": body}]

    async def receive_message() -> Message:
        if pending_messages:
            return pending_messages.pop()
        return await receive()

    return receive_message


def set_response_headers(headers: MutableHeaders, request: Request, principal: Principal) -> None:
    """Add the CSP and, on a Space, a new visitor's cookie to the response `headers`."""
    is_space = principal.context.settings.is_space
    del headers["cookie"]  # Gradio copies the request's headers into the response to a range request
    directives = []
    if not gradio_compat.has_share_link(request):  # a shared page loads its scripts from Gradio's CDN
        directives.append(SAME_ORIGIN_DIRECTIVE)
    directives.append(
        "frame-ancestors 'self' https://huggingface.co" if is_space else "frame-ancestors 'self'"
    )
    headers.append("content-security-policy", "; ".join(directives))
    if is_space and request.scope["path"] == "/" and not principal.visitor_cookie:
        headers.append("set-cookie", f"{VISITOR_COOKIE}={secrets.token_urlsafe()}; {VISITOR_COOKIE_FLAGS}")
