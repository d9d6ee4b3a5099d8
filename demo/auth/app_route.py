"""The declaration of an HTTP route or a WebSocket that Earmark serves beside Gradio's."""

from collections.abc import Callable
from dataclasses import dataclass

from starlette.responses import JSONResponse, Response
from starlette.routing import Route, WebSocketRoute

from demo.auth.permissions import Role
from demo.server.security import HttpError


def create_json_error(error: HttpError) -> Response:
    """Return the default error response. The page reads `error`, and Gradio's clients read `detail`."""
    return JSONResponse({"ok": False, "error": str(error), "detail": str(error)}, error.status)


@dataclass(frozen=True)
class AppRoute:
    """A route with the policy that `AuthMiddleware` enforces for it."""

    route: Route | WebSocketRoute
    role: Role  # the minimum
    accepts_upload: bool = False  # selects the limits on uploads instead of the small limit on bodies
    create_error_response: Callable[[HttpError], Response] = create_json_error
