"""Roles, and the minimum role of each route and handler. Anything without a role is denied to everyone."""

import re
from collections.abc import Callable
from enum import IntEnum
from typing import Any


class Role(IntEnum):
    """An access level. Each role has the permissions of the lower ones."""

    ANONYMOUS = 0  # not logged in, on a server that has accounts
    VISITOR = 1  # on a Space; has access to a temporary workspace only
    REVIEWER = 2
    ADMIN = 3


# Gradio's routes, as regular expressions; demo/api/routes.py has Earmark's own.
# File downloads, events and RPC calls must also pass checks of their own.
ROUTE_PATTERNS = {
    Role.ANONYMOUS: (
        r"/(assets|static|svelte)/.+",
        r"/(theme\.css|favicon\.ico|manifest\.json|robots\.txt)",
        r"/(login/huggingface|login/callback|logout)",
        r"/gradio_api/startup-events",
        r"/gradio_api/file=.+",
    ),
    Role.VISITOR: (
        r"/",  # the middleware serves the login page here to anyone who is not logged in
        r"/config/?",
        r"/gradio_api/(info/?|app_id|dev/reload)",
        r"/gradio_api/(upload|upload_progress)",
        r"/gradio_api/component_server/?",
        r"/gradio_api/(queue/join|queue/data|heartbeat/[\w-]+|cancel|reset/?)",
        r"/gradio_api/call/(?!v2)\w+(/\w+)?",
    ),
}

_ROLE_ATTRIBUTE = "required_role"


def get_route_role(path: str) -> Role | None:
    """Return the minimum role for the URL `path`, or None if the route is not served."""
    for role, patterns in ROUTE_PATTERNS.items():
        if any(re.fullmatch(pattern, path) for pattern in patterns):
            return role
    return None


def require_role[F: Callable[..., Any]](role: Role) -> Callable[[F], F]:
    """Declare the minimum `role` of a Gradio event handler. `AuthMiddleware` enforces it."""

    def declare_role(handler: F) -> F:
        setattr(handler, _ROLE_ATTRIBUTE, role)
        return handler

    return declare_role


def get_handler_role(handler: object) -> Role | None:
    """Return the role that `require_role` declared on `handler`, or None if there is none."""
    role: Role | None = getattr(handler, _ROLE_ATTRIBUTE, None)
    return role
