"""ASGI middleware that authenticates and authorizes every request before Gradio receives it."""

from collections.abc import Sequence
from http import HTTPStatus
from pathlib import Path

from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.routing import Match
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from annotate.temporary_workspaces import IDLE_TIMEOUT_MINUTES
from demo.auth.app_route import AppRoute, create_json_error
from demo.auth.backends import LocalAuth
from demo.auth.login import create_login_page
from demo.auth.permissions import Role, get_handler_role, get_route_role
from demo.auth.principal import Principal
from demo.auth.websocket_guard import WebSocketGuard
from demo.server import gradio_compat, security
from demo.server.context import CACHE_TTL_SECONDS, AppContext
from demo.server.gradio_compat import RouteKind
from demo.server.security import HttpError
from earmark.errors import EarmarkError


class AuthMiddleware:
    """Rejects each HTTP request and WebSocket handshake that no declared role allows."""

    def __init__(
        self, app: ASGIApp, context: AppContext, app_routes: Sequence[AppRoute], static_directory: Path
    ) -> None:
        self._app = app
        self._context = context
        self._app_routes = app_routes
        self._static_paths = {path.as_posix() for path in static_directory.rglob("*")}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Pass an authorized request on to its route, or respond with the reason for rejecting it."""
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        app_route = self._find_app_route(scope)
        try:
            connection = HTTPConnection(scope)
            security.check_same_origin(connection)
            principal = await self._authenticate_connection(connection)
            connection.state.principal = principal
            if scope["type"] == "websocket":
                _check_role(principal, app_route.role if app_route else None)
                guard = WebSocketGuard(connection, principal, receive, send)
                await self._app(scope, guard.receive, guard.send)
            else:
                await self._handle_request(Request(scope, receive), principal, app_route, send)
        except (HttpError, EarmarkError) as error:
            create_response = app_route.create_error_response if app_route else create_json_error
            status = error.status if isinstance(error, HttpError) else HTTPStatus.SERVICE_UNAVAILABLE
            await create_response(HttpError(status, str(error)))(scope, receive, send)
        except ClientDisconnect:
            return

    def _find_app_route(self, scope: Scope) -> AppRoute | None:
        for app_route in self._app_routes:
            if app_route.route.matches(scope)[0] == Match.FULL:
                return app_route
        return None

    async def _authenticate_connection(self, connection: HTTPConnection) -> Principal:
        backend = self._context.auth_backend
        identity = await backend.authenticate_request(connection)
        address = connection.client.host if connection.client else ""
        if self._context.settings.is_space:  # every request comes through the platform's proxy
            address = connection.headers.get("x-forwarded-for", address).split(",")[0]
        return Principal(
            self._context,
            identity.role,
            identity.login,
            visitor_cookie=connection.cookies.get(security.VISITOR_COOKIE),
            address=address,
            is_program=identity.is_program,
            session_hash=backend.get_session_hash(connection) if isinstance(backend, LocalAuth) else None,
        )

    async def _handle_request(
        self, request: Request, principal: Principal, app_route: AppRoute | None, send: Send
    ) -> None:
        """Run the route's handler; raise HttpError unless `principal` is allowed to."""
        path = request.scope["path"]
        send = self._wrap_send(request, principal, send)
        if path == "/" and principal.role == Role.ANONYMOUS and not principal.is_program:
            await create_login_page()(request.scope, request.receive, send)
            return
        if app_route:
            _check_role(principal, app_route.role)
            max_bytes = security.get_max_body_bytes(principal)
            if app_route.accepts_upload:
                await security.check_upload(request, principal)
                max_bytes = self._context.settings.max_file_bytes + security.MULTIPART_OVERHEAD_BYTES
            receive = security.limit_body_size(request.receive, max_bytes)
        else:
            _check_role(principal, get_route_role(path))
            receive = await self._authorize_gradio_request(request, principal)
        await self._app(request.scope, receive, send)

    async def _authorize_gradio_request(self, request: Request, principal: Principal) -> Receive:
        """Apply the checks of the route's kind, and return a `receive` that yields the whole body."""
        path = request.scope["path"]
        route_kind = gradio_compat.classify_route(path)
        if route_kind == RouteKind.DOWNLOAD:
            self._authorize_download(gradio_compat.get_download_path(path), principal)
            return request.receive
        if request.method != "POST":
            return request.receive
        if route_kind == RouteKind.UPLOAD:
            await security.check_upload(request, principal)
            return request.receive
        limited_receive = security.limit_body_size(request.receive, security.get_max_body_bytes(principal))
        body = await Request(request.scope, limited_receive).body()
        if route_kind in (RouteKind.RPC_CALL, RouteKind.EVENT_CALL):
            self._authorize_call(request, principal, route_kind, body)
        return security.replay_body(body, request.receive)

    def _authorize_download(self, file_path: str, principal: Principal) -> None:
        """Allow static files, the principal's own uploads and, for admins, Gradio's cache.

        Everything else is denied, including URLs, which Gradio would fetch on the client's behalf.
        """
        if file_path in self._static_paths:
            return
        if principal.owner_key and self._context.upload_registry.is_owner(file_path, principal.owner_key):
            return
        is_in_cache = Path(file_path).is_relative_to(self._context.workspace.cache_directory)
        _check_role(principal, Role.ADMIN if is_in_cache else None)

    def _authorize_call(
        self, request: Request, principal: Principal, route_kind: RouteKind, body: bytes
    ) -> None:
        try:
            call = gradio_compat.parse_call(request, route_kind, body)
        except gradio_compat.MalformedCallError as error:
            raise HttpError(HTTPStatus.BAD_REQUEST, str(error)) from error
        if gradio_compat.is_login_button_handler(call.handler):
            required_role: Role | None = Role.VISITOR
        else:
            required_role = get_handler_role(call.handler)
        # Gradio's client discards the body of an RPC response that has an error status.
        denied_status = HTTPStatus.OK if route_kind == RouteKind.RPC_CALL else HTTPStatus.FORBIDDEN
        _check_role(principal, required_role, denied_status)
        for file_path in call.file_paths:
            if not self._context.upload_registry.is_owner(file_path, principal.owner_key):
                raise HttpError(
                    HTTPStatus.FORBIDDEN,
                    "This file is not one of your uploads, or has expired. Upload it again.",
                )

    def _wrap_send(self, request: Request, principal: Principal, send: Send) -> Send:
        """Return a `send` that adds the security headers and registers the paths of a successful upload."""
        is_upload = gradio_compat.classify_route(request.scope["path"]) == RouteKind.UPLOAD
        response_status = None

        async def send_message(message: Message) -> None:
            nonlocal response_status
            if message["type"] == "http.response.start":
                response_status = message["status"]
                security.set_response_headers(MutableHeaders(scope=message), request, principal)
            elif is_upload and response_status == HTTPStatus.OK and message.get("body"):
                ttl_seconds = 60 * IDLE_TIMEOUT_MINUTES if principal.is_visitor else CACHE_TTL_SECONDS
                paths = gradio_compat.parse_upload_response(message["body"])
                self._context.upload_registry.register_uploads(paths, principal.owner_key, ttl_seconds)
            await send(message)

        return send_message


def _check_role(
    principal: Principal, required_role: Role | None, denied_status: HTTPStatus = HTTPStatus.FORBIDDEN
) -> None:
    """Raise HttpError unless `principal` has `required_role`. None denies everyone."""
    if required_role is None:
        raise HttpError(HTTPStatus.FORBIDDEN, "Earmark does not serve this.")
    if principal.role >= required_role:
        return
    if principal.role == Role.ANONYMOUS:
        message = (
            "This API key is unknown or revoked." if principal.is_program else "Log in, or send an API key."
        )
        raise HttpError(HTTPStatus.UNAUTHORIZED, message)
    role_name = "an admin" if required_role == Role.ADMIN else "a reviewer"
    raise HttpError(denied_status, f"Only {role_name} can do this.")
