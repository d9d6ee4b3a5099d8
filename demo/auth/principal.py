"""The authenticated sender of a request, and the resources that it may use."""

from collections.abc import Iterable
from dataclasses import dataclass

import gradio as gr
from starlette.requests import HTTPConnection

from annotate.temporary_workspaces import VISITOR_LIMITS
from annotate.workspace import Workspace, WorkspaceLimits
from demo.auth.permissions import Role
from demo.server.context import AppContext
from earmark.errors import EarmarkError


@dataclass(frozen=True)
class Principal:
    """The sender of a request. `AuthMiddleware` stores one in each request's state."""

    context: AppContext
    role: Role
    login: str | None
    visitor_cookie: str | None  # distinguishes one visitor from another
    address: str  # the client's IP address
    is_program: bool = False  # the request has an API key or a Hub token
    session_hash: str | None = None  # of the login cookie, on a server with local accounts

    @property
    def is_visitor(self) -> bool:
        """Whether the principal has no access to the shared workspace."""
        return self.role < Role.REVIEWER

    @property
    def reviewer_login(self) -> str | None:
        """The login that revisions are attributed to, or None if the reviewer types a name."""
        return None if self.is_visitor else self.login

    @property
    def owner_key(self) -> str | None:
        """The key of the principal's uploads and temporary workspace; None for an unidentified visitor."""
        if not self.is_visitor:
            return f"user {self.login}"
        if self.visitor_cookie:
            return f"visitor {self.visitor_cookie}"
        return f"program {self.login}" if self.is_program and self.login else None

    @property
    def workspace(self) -> Workspace:
        """The shared workspace, or a visitor's temporary one, whose idle timeout this resets."""
        if self.is_visitor:
            return self.context.temporary_workspaces.get_workspace(self.owner_key)
        return self.context.workspace

    def open_job_workspace(self) -> Workspace:
        """Return the workspace for a new job. For a visitor, create it if needed and consume job quota."""
        if not self.is_visitor:
            return self.context.workspace
        if not self.owner_key:
            host = (self.context.settings.space_host or "").split(",")[0]
            raise EarmarkError(
                f"This browser blocks the cookie that identifies your uploads. Open https://{host}."
            )
        self.workspace.check_queue_capacity()  # first, so that a rejected job consumes no quota
        self._consume_job_quota()
        return self.context.temporary_workspaces.open_workspace(self.owner_key)

    def admit_job(self) -> WorkspaceLimits:
        """Return the limits of an unstored job; raise EarmarkError if the queue or the quota is full."""
        workspace = self.context.workspace
        limits = VISITOR_LIMITS if self.is_visitor else workspace.limits
        workspace.services.scheduler.check_capacity(limits.max_active_jobs)
        self._consume_job_quota()
        return limits

    def _consume_job_quota(self) -> None:
        """Count one job against a visitor's hourly quota; raise EarmarkError if it is exhausted."""
        if self.is_visitor:
            self.context.visitor_quotas.consume_job(self.owner_key or self.address, self.address)

    def check_model_access(self, model_names: Iterable[str]) -> None:
        """Raise EarmarkError if a non-admin names a model that is not on the allow-list.

        Any other name would read a path on the server, or download a repository of the sender's choice.
        """
        if self.role == Role.ADMIN:
            return
        catalog = self.context.workspace.catalog
        allowed_names = set(catalog.list_catalog_models())
        if not self.is_visitor:
            allowed_names.update(catalog.list_registered_models())
        if any(name and name not in allowed_names for name in model_names):
            raise EarmarkError("Only an admin can use a model that is not in the catalog.")


def get_principal(request: HTTPConnection | gr.Request) -> Principal:
    """Return the principal that `AuthMiddleware` stored in `request`, which may be a WebSocket."""
    principal: Principal = request.state.principal
    return principal
