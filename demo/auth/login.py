"""The login page, and the routes that start and end the session of a local account."""

from http import HTTPStatus
from pathlib import Path

import anyio.to_thread
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response

from annotate.credentials import SESSION_TTL_SECONDS, create_session, delete_session
from demo.auth.backends import LocalAuth
from demo.auth.password_verifier import LockoutError
from demo.auth.principal import Principal, get_principal
from demo.server.gradio_compat import build_file_url
from demo.server.security import HttpError

_STATIC_DIRECTORY = Path(__file__).parents[1] / "static"


def create_login_page() -> Response:
    """Return the page that replaces the app for anyone who is not logged in."""
    template = (_STATIC_DIRECTORY / "html" / "login.html").read_text(encoding="utf-8")
    page = template.replace("STATIC_URL", build_file_url(_STATIC_DIRECTORY))
    return HTMLResponse(page, headers={"cache-control": "no-store"})


async def log_in(backend: LocalAuth, request: Request) -> Response:
    """Verify the form's `username` and `password`, and set the session cookie. `gradio_client` calls this."""
    async with request.form(max_files=0) as form:
        name, password = str(form.get("username", "")).strip(), str(form.get("password", ""))
    token = await anyio.to_thread.run_sync(_start_session, get_principal(request), name, password)
    response = JSONResponse({"ok": True})
    response.set_cookie(
        backend.cookie_name,
        token,
        max_age=SESSION_TTL_SECONDS,
        httponly=True,
        secure=request.headers.get("x-forwarded-proto", request.url.scheme) == "https",
    )
    return response


def log_out(backend: LocalAuth, request: Request) -> Response:
    """End the request's session, and redirect to the login page."""
    principal = get_principal(request)
    if principal.login:
        delete_session(principal.workspace, backend.get_session_hash(request))
    response = RedirectResponse("./", HTTPStatus.SEE_OTHER)
    response.delete_cookie(backend.cookie_name)
    return response


def _start_session(principal: Principal, name: str, password: str) -> str:
    context = principal.context
    try:
        account = context.password_verifier.verify_password(name, password, principal.address)
    except LockoutError as error:
        raise HttpError(HTTPStatus.TOO_MANY_REQUESTS, str(error)) from error
    token = create_session(context.workspace, account) if account else None
    if token is None:
        raise HttpError(HTTPStatus.UNAUTHORIZED, "The name or the password is wrong.")
    return token
