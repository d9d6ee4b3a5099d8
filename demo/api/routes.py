"""The HTTP routes and WebSockets that Earmark serves beside Gradio's. They take precedence over those."""

from functools import partial

from starlette.routing import Route, WebSocketRoute

from demo.api.live import stream_transcription
from demo.api.openai.errors import create_error_response
from demo.api.openai.models import list_models
from demo.api.openai.transcriptions import create_transcription
from demo.auth.app_route import AppRoute
from demo.auth.backends import LocalAuth
from demo.auth.login import log_in, log_out
from demo.auth.permissions import Role
from demo.server.context import AppContext


def list_app_routes(context: AppContext) -> list[AppRoute]:
    """Return the routes of the app `context`, each with its minimum role."""
    routes = [
        AppRoute(WebSocketRoute("/live", stream_transcription), Role.VISITOR),
        AppRoute(Route("/v1/models", list_models), Role.VISITOR, create_error_response=create_error_response),
        AppRoute(
            Route("/v1/audio/transcriptions", create_transcription, methods=["POST"]),
            Role.VISITOR,
            accepts_upload=True,
            create_error_response=create_error_response,
        ),
    ]
    backend = context.auth_backend
    if isinstance(backend, LocalAuth):
        routes.append(AppRoute(Route("/login", partial(log_in, backend), methods=["POST"]), Role.ANONYMOUS))
        routes.append(AppRoute(Route("/logout", partial(log_out, backend)), Role.ANONYMOUS))
    return routes
