"""Sessions, API keys and declared routes, tested on the running app."""

import time

import pytest
from gradio_client import Client
from starlette.responses import JSONResponse
from starlette.routing import Route, WebSocketRoute
from websockets.exceptions import ConnectionClosed, InvalidStatus

from annotate.accounts import delete_account, set_password, set_role
from annotate.credentials import SESSION_TTL_SECONDS
from demo.api.routes import list_app_routes
from demo.auth.app_route import AppRoute
from demo.auth.permissions import Role
from demo.auth.principal import get_principal
from demo.server.security import MAX_BODY_BYTES
from tests.support.in_process_app import PASSWORD


async def send_identity(websocket):
    principal = get_principal(websocket)
    await websocket.accept()
    async for _ in websocket.iter_bytes():
        await websocket.send_text(f"{principal.login} {principal.role.name}")


async def count_body_bytes(request):
    return JSONResponse(len(await request.body()))


@pytest.fixture(autouse=True)
def add_test_routes(monkeypatch):
    def create_error(error):
        return JSONResponse({"message": str(error)}, error.status)

    routes = [
        AppRoute(WebSocketRoute("/identity", send_identity), Role.REVIEWER),
        AppRoute(Route("/small", count_body_bytes, methods=["PUT"]), Role.REVIEWER, False, create_error),
        AppRoute(Route("/large", count_body_bytes, methods=["PUT"]), Role.REVIEWER, accepts_upload=True),
    ]
    monkeypatch.setenv("EARMARK_MAX_GB", "0.006")
    monkeypatch.setattr(
        "demo.server.launch.list_app_routes", lambda context: list_app_routes(context) + routes
    )


def get_login(app, client):
    """Return the name that the server resolves `client` to, or None if it refuses the client."""
    return app.call_rpc(client, "accounts", "get_accounts_overview").get("value", {}).get("login")


def get_handshake_status(app, client, path="/identity"):
    with pytest.raises(InvalidStatus) as error_info, app.open_websocket(client, path):
        pass
    return error_info.value.response.status_code


def test_session_ends_on_logout_password_change_reset_expiry_and_removal(
    authenticated_server, workspace, monkeypatch
):
    app = authenticated_server
    first, second, third = (app.create_session("reviewer") for _ in range(3))
    first.get("/logout")  # this client keeps sending the cookie
    assert [get_login(app, client) for client in (first, second, third)] == [None, "reviewer", "reviewer"]
    assert "Log in to Earmark" in first.get("/").text

    key_client = app.create_key_client("reviewer")
    other_key_client = app.create_key_client("admin")
    change = {"current_password": PASSWORD, "new_password": PASSWORD}
    assert app.call_rpc(second, "accounts", "change_password", **change)["ok"]
    assert [get_login(app, client) for client in (second, third)] == ["reviewer", None]
    assert key_client.get("/config").is_success

    set_password(workspace, "reviewer", PASSWORD)
    assert get_login(app, second) is None
    assert [client.get("/config").status_code for client in (key_client, other_key_client)] == [401, 200]

    client = app.create_session("reviewer")
    with monkeypatch.context() as patch:
        expiry_time = time.time() + SESSION_TTL_SECONDS
        patch.setattr(time, "time", lambda: expiry_time)
        assert get_login(app, client) is None

    key_client = app.create_key_client("reviewer")
    delete_account(workspace, "reviewer")
    delete_account(workspace, "admin", allow_only_account=True)
    for refused_client in (client, key_client, app.create_client()):
        assert refused_client.get("/config").status_code == 401


def test_lockout_covers_every_spelling_and_password_changes_until_reset(authenticated_server, workspace):
    app = authenticated_server
    admin = app.create_session("admin")  # a success is not counted
    statuses = [app.log_in(name, "wrong").status_code for name in ("admin", "Admin", "ADMIN", " admin")]
    assert statuses == [401] * 4
    change = {"current_password": "wrong", "new_password": PASSWORD}
    assert "is wrong" in app.call_rpc(admin, "accounts", "change_password", **change)["error"]
    response = app.log_in("admin")
    assert response.status_code == 429
    assert response.json()["error"].endswith("Try again in 5 minutes.")
    assert app.log_in("reviewer").is_success
    set_password(workspace, "admin", PASSWORD)
    assert app.log_in("Admin").is_success


def test_api_key_acts_as_its_account_until_revoked(authenticated_server, workspace, data_directory):
    app = authenticated_server
    reviewer, admin = app.create_session("reviewer"), app.create_session("admin")
    key = app.call_rpc(reviewer, "accounts", "create_api_key", label="captions")["value"]
    headers = {"Authorization": f"Bearer {key}"}
    program = app.create_client(headers=headers)
    assert Client(app.url, headers=headers, verbose=False).predict(api_name="/status")["jobs"] == 0
    assert "cannot manage" in app.call_rpc(program, "accounts", "create_api_key", label="x")["error"]
    assert not app.call_rpc(program, "imports", "list_import_jobs")["ok"]
    set_role(workspace, "reviewer", is_admin=True)
    assert app.call_rpc(program, "imports", "list_import_jobs")["ok"]
    set_role(workspace, "reviewer", is_admin=False)

    stored_bytes = b"".join(path.read_bytes() for path in data_directory.glob("earmark.db*"))
    for secret in (key, reviewer.headers["cookie"].partition("=")[2]):
        assert secret.encode() not in stored_bytes

    admin_program = app.create_key_client("admin")
    admin_key, reviewer_key = app.call_rpc(admin, "accounts", "get_accounts_overview")["value"]["api_keys"]
    overview = app.call_rpc(reviewer, "accounts", "get_accounts_overview")["value"]
    assert (overview["api_keys"], overview["accounts"]) == ([reviewer_key], [])
    app.call_rpc(reviewer, "accounts", "revoke_api_key", key_id=admin_key["id"])
    app.call_rpc(admin, "accounts", "revoke_api_key", key_id=reviewer_key["id"])
    assert get_login(app, admin_program) == "admin"
    assert program.get("/config").json()["error"] == "This API key is unknown or revoked."


def test_declared_routes_apply_roles_and_limits(authenticated_server, workspace, monkeypatch):
    app = authenticated_server
    program = app.create_key_client("reviewer")
    oversized_body = bytes(MAX_BODY_BYTES + 1)
    assert app.create_client().put("/small").json() == {"message": "Log in, or send an API key."}
    assert "too large" in program.put("/small", content=oversized_body).json()["message"]
    assert program.put("/large", content=oversized_body).json() == len(oversized_body)
    assert program.put("/large", content=iter([oversized_body, bytes(1_100_000)])).status_code == 413

    browser = app.create_session("admin")
    with app.open_websocket(browser, "/identity") as websocket:
        websocket.send(b"")
        assert websocket.recv(10) == "admin ADMIN"
        websocket.send(oversized_body)
        with pytest.raises(ConnectionClosed, match="1009"):
            websocket.recv(10)
    assert get_handshake_status(app, browser, "/undeclared") == 403
    assert get_handshake_status(app, app.create_client()) == 401
    browser.headers["origin"] = "http://localhost:1"
    assert get_handshake_status(app, browser) == 403

    monkeypatch.setattr("demo.auth.websocket_guard.REAUTHENTICATION_INTERVAL_SECONDS", 0)
    with app.open_websocket(program, "/identity") as websocket:
        websocket.send(b"")
        assert websocket.recv(10) == "reviewer REVIEWER"
        delete_account(workspace, "reviewer")
        websocket.send(b"")
        with pytest.raises(ConnectionClosed, match="1008"):
            websocket.recv(10)


def test_first_account_must_be_admin_and_closes_the_server(launch_server):
    app = launch_server()
    client = app.create_client(headers={"Authorization": "Bearer anything"})
    account = {"name": "first", "password": PASSWORD}
    assert (
        "must be an admin"
        in app.call_rpc(client, "accounts", "add_account", **account, is_admin=False)["error"]
    )
    assert app.call_rpc(client, "accounts", "add_account", **account, is_admin=True)["ok"]
    assert client.get("/config").status_code == 401
    admin = app.create_session("first")
    assert "last admin" in app.call_rpc(admin, "accounts", "remove_account", name="first")["error"]


def test_space_key_has_the_role_of_its_hub_user(space_hub, launch_server):
    app = launch_server()
    assert "Log in" in app.call_rpc(app.create_session(), "accounts", "create_api_key", label="x")["error"]
    clients = {}
    for name in ("Reviewer", "stranger"):
        key = app.call_rpc(app.create_session(name), "accounts", "create_api_key", label="x")["value"]
        clients[name] = app.create_client(headers={"Authorization": "Bearer hf_x", "X-Earmark-Token": key})
        assert get_login(app, clients[name]) == name
    with app.open_websocket(clients["Reviewer"], "/identity") as websocket:
        websocket.send(b"")
        assert websocket.recv(10) == "Reviewer REVIEWER"
    assert get_handshake_status(app, clients["stranger"]) == 403
    assert app.create_client(headers={"Authorization": "Bearer earmark_x"}).get("/config").status_code == 401
    account = {"name": "local", "password": PASSWORD, "is_admin": True}
    response = app.call_rpc(app.create_session("admin"), "accounts", "add_account", **account)
    assert "no passwords" in response["error"]
