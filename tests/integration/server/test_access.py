"""Authentication and authorization, tested on the running app."""

import json
import re
from typing import NamedTuple

import pytest
from gradio_client import Client, handle_file
from starlette.routing import WebSocketRoute
from websockets.exceptions import InvalidStatus

from demo.auth.permissions import Role
from demo.server.launch import create_app_context, start_server
from demo.ui.layout import build_page
from earmark.errors import EarmarkError
from earmark.transcription import EXAMPLE_AUDIO_PATH
from tests.support.factories import import_files, write_clip_dataset
from tests.support.in_process_app import PASSWORD
from tests.support.server import RPC_PATH, build_rpc_body

DENIED_TO_ALL = Role.ADMIN + 1

# The routes (~ is /gradio_api/), events and RPC methods that each role adds, independently of the source.
EXPECTED_ACCESS = {
    Role.ANONYMOUS: """
        / /assets/x /static/x /svelte/x /theme.css /favicon.ico /manifest.json /robots.txt /login /logout
        /login/huggingface /login/callback ~startup-events
    """,
    Role.VISITOR: """
        /config ~info ~app_id ~dev/reload ~upload ~upload_progress ~component_server ~queue/join ~queue/data
        ~heartbeat/x ~cancel ~reset ~call/x ~call/x/x /live
        /v1/models /v1/audio/transcriptions
        load_page delete_visitor_data _check_login_status select_file select_recording select_models
        preview_models start_transcription transcribe_example transcribe
        transcribe.get_transcription transcribe.describe_models transcribe.list_transcribe_jobs
        transcribe.download_transcript transcribe.read_clip transcribe.cancel_job
        models.get_models_overview models.refresh_hub_statuses
        transcribe.rerun_transcription transcribe.send_to_review
        recording.get_recording_view recording.list_recent_recordings recording.list_segment_words
        recording.get_segment_start recording.move_lease recording.read_mixed_audio
        recording.get_overview_levels recording.add_segment recording.get_model_comparison
        recording.compare_drafts recording.run_model recording.cancel_job recording.send_to_review
        recording.get_review_overview recording.open_segment recording.list_revisions recording.read_clip
        recording.submit_reviews recording.split_segment recording.merge_segments recording.resize_segment
        recording.preview_replacement recording.apply_replacement recording.undo_replacement
        recording.download_documents recording.undo_boundary_edit
        recording.get_speaker_overview recording.set_segment_speaker recording.undo_speaker_edit
        recording.rename_speaker recording.start_diarization
        review.get_speaker_overview review.set_segment_speaker review.undo_speaker_edit
        review.get_review_overview review.lease_segments review.open_segment review.read_clip
        review.list_revisions review.submit_reviews review.split_segment review.merge_segments
        review.resize_segment review.preview_replacement review.apply_replacement review.undo_replacement
        review.undo_boundary_edit
        library.send_to_review library.download_documents imports.cancel_job training.read_clip page.get_role
        accounts.get_accounts_overview accounts.create_api_key accounts.revoke_api_key
    """,
    Role.REVIEWER: """
        accounts.change_password reviewers.get_reviewer_report
        load_statistics status
        recording.list_glossary_terms recording.update_glossary
        review.draft_waiting_segments review.list_glossary_terms review.update_glossary
        library.list_recordings library.search_segments library.list_languages library.update_recording
        library.draft_recording library.rename_recording library.select_recordings
    """,
    Role.ADMIN: """
        accounts.add_account accounts.remove_account accounts.reset_password accounts.set_account_role
        show_import_default_model
        select_import_files start_import create_export create_training_export import_model import export
        export_transcripts library.preview_deletion library.delete_recordings
        imports.list_import_jobs preview.preview_import
        models.save_hub_token models.delete_hub_token models.start_model_download models.cancel_model_download
        models.delete_model models.set_default_model
        training.get_training_overview training.start_run training.cancel_run training.resume_run
        training.discard_run training.list_runs training.promote_model training.roll_back_promotion
        training.locate_clip training.get_promotion_progress training.get_training_defaults
        training.get_remote_quote training.start_remote_run
    """,
    DENIED_TO_ALL: """
        /monitoring /monitoring/summary /monitoring/x /openapi.json /pwa_icon /pwa_icon/x ~api/x ~call/v2/x
        ~call/v2/x/x ~custom_component/x/x/x/x ~deep_link ~file/x ~file=x ~login_check ~openapi.json
        ~process_recording ~proxy=x ~queue/status ~run/x ~runs ~stream/x ~stream/x/close
        ~stream/x/x/x/playlist-file ~stream/x/x/x/playlist.m3u8 ~stream/x/x/x/x.x ~theme.css ~token
        ~undo-vibe-edit ~user ~vibe-code ~vibe-edit ~vibe-starter-queries
    """,
}
MINIMUM_ROLES = {name: role for role, names in EXPECTED_ACCESS.items() for name in names.split()}
RPC_DENIAL_PATTERN = re.compile("Only (an admin|a reviewer) can do this")


class RequestCase(NamedTuple):
    name: str
    method: str
    path: str
    body: dict


def iter_request_cases(app):
    """Yield a request for each route, WebSocket, event and RPC method."""
    for route in app.blocks.app.routes:
        is_router = hasattr(route, "effective_route_contexts")
        for endpoint in route.effective_route_contexts() if is_router else [route]:
            path = re.sub("{.*?}", "x", endpoint.path).rstrip("/") or "/"
            is_websocket = isinstance(endpoint, WebSocketRoute)
            method = "WEBSOCKET" if is_websocket else max(endpoint.methods - {"HEAD"}, default="HEAD")
            yield RequestCase(path.replace("/gradio_api/", "~"), method, path, {})
    for index, event in app.blocks.fns.items():
        if event.fn:
            name = event.api_name
            yield RequestCase(name, "POST", "/gradio_api/queue/join", {"fn_index": index, "data": []})
            yield RequestCase(name, "POST", f"/gradio_api/call/{name}", {"data": 9 * [{}]})
    for component_id, component in app.blocks.blocks.items():
        for function in getattr(component, "server_fns", ()):
            rpc_method = function.__name__.removeprefix("call_")
            body = build_rpc_body(component_id, rpc_method, {})
            yield RequestCase(f"{component.elem_id}.{rpc_method}", "POST", RPC_PATH, body)


def is_request_denied(app, client, case):
    if case.method == "WEBSOCKET":
        try:
            with app.open_websocket(client, case.path):
                return False
        except InvalidStatus as error:
            return error.response.status_code in (401, 403)
    with client.stream(case.method, case.path, json=case.body, params={"session_hash": "test"}) as response:
        rpc_text = response.read().decode() if case.path == RPC_PATH else ""
    return response.status_code in (401, 403) or bool(RPC_DENIAL_PATTERN.search(rpc_text))


def assert_expected_access(app, usernames_by_role):
    """Send every request as every role, with a session and with an API key."""
    cases = sorted(iter_request_cases(app), key=lambda case: case.name == "/logout")
    assert len(cases) > 150
    assert sorted({case.name for case in cases} - MINIMUM_ROLES.keys()) == []
    # "~call/x" is covered by the request for each event, and /login responds 401 to an empty form.
    cases = [case for case in cases if case.name not in ("~call/x", "/login")]
    for role, username in usernames_by_role.items():
        clients = [app.create_session(username)]
        if username:
            clients.append(app.create_key_client(username))
        for client in clients:
            for case in cases:
                assert is_request_denied(app, client, case) == (role < MINIMUM_ROLES[case.name]), (role, case)


def upload_file(client):
    return client.post("/gradio_api/upload", files={"files": ("a.flac", b"audio")})


def test_roles_are_enforced_with_accounts(authenticated_server):
    usernames = {Role.ANONYMOUS: None, Role.REVIEWER: "reviewer", Role.ADMIN: "admin"}
    assert_expected_access(authenticated_server, usernames)


def test_roles_are_enforced_on_space(space_hub, launch_server):
    usernames = {Role.VISITOR: "stranger", Role.REVIEWER: "Reviewer", Role.ADMIN: "admin"}
    assert_expected_access(launch_server(), usernames)


def test_handler_without_role_is_denied_to_admin(authenticated_server, monkeypatch):
    app = authenticated_server
    admin = app.create_session("admin")
    monkeypatch.delattr(app.get_component("library").call_list_recordings, "required_role")
    assert app.call_rpc(admin, "library", "list_recordings")["error"] == "Earmark does not serve this."
    (event,) = (event for event in app.blocks.fns.values() if event.api_name == "status")
    monkeypatch.delattr(event.fn, "required_role")
    assert admin.post("/gradio_api/call/status", json={"data": []}).status_code == 403


def test_files_are_served_only_to_owner_and_admin(space_hub, launch_server, tmp_path, data_directory):
    app = launch_server()
    manifest_path = write_clip_dataset(tmp_path / "clips", ["one"], language="en")
    import_files(app.context.workspace, manifest_path, reviewed=True)
    clients = [app.create_session(name) for name in (None, None, "reviewer", "admin")]
    owner, other_visitor, reviewer, admin = clients
    (upload_path,) = upload_file(owner).json()
    event_id = admin.post("/gradio_api/call/export", json={"data": ["en"]}).json()["event_id"]
    (export,) = json.loads(admin.get(f"/gradio_api/call/export/{event_id}").text.rpartition("data: ")[2])

    def get_download_access(path):
        return [client.get(f"/gradio_api/file={path}").is_success for client in clients]

    assert get_download_access(upload_path) == [True, False, False, True]
    assert get_download_access(export["path"]) == [False, False, False, True]
    database_path = data_directory / "earmark.db"
    audio_path = next(data_directory.glob("audio/*"))
    for path in (database_path, audio_path, data_directory / "cache/%2e%2e/earmark.db", space_hub.url):
        assert get_download_access(path) == [False, False, False, False]
    range_response = owner.get(f"/gradio_api/file={upload_path}", headers={"range": "bytes=0-1"})
    assert "cookie" not in range_response.headers
    for client, path in (
        (other_visitor, upload_path),
        (admin, f"{space_hub.url}/a.flac"),
        (admin, str(database_path)),
    ):
        file = {"path": path, "meta": {"_type": "gradio.FileData"}}
        assert client.post("/gradio_api/call/transcribe", json={"data": [file, "x"]}).status_code == 403
    clip = {"recording_id": 1, "span": [0, 8000]}
    assert not app.call_rpc(other_visitor, "review", "read_clip", **clip)["ok"]
    assert app.call_rpc(reviewer, "review", "read_clip", **clip)["ok"]


def test_model_outside_catalog_requires_admin(authenticated_server, add_fake_model, tmp_path):
    app = authenticated_server
    add_fake_model()
    reviewer = app.create_session("reviewer")
    admin = app.create_session("admin")
    for name in (str(tmp_path), "owner/name"):
        for component, method, params in (
            ("transcribe", "describe_models", {"models": ["fake", name]}),
            ("transcribe", "rerun_transcription", {"job_id": "x", "models": [name]}),
            ("transcribe", "send_to_review", {"recording_id": 1, "model": name, "language": "en"}),
            ("review", "draft_waiting_segments", {"language": "en", "model": name}),
        ):
            assert "Only an admin" in app.call_rpc(reviewer, component, method, **params)["error"], method
        assert app.call_rpc(admin, "transcribe", "describe_models", models=[name])["ok"]
    client = Client(app.url, auth=("reviewer", PASSWORD), verbose=False)
    with pytest.raises(Exception, match="Only an admin"):
        client.predict(handle_file(EXAMPLE_AUDIO_PATH), str(tmp_path), api_name="/transcribe")
    transcript = client.predict(handle_file(EXAMPLE_AUDIO_PATH), "fake", api_name="/transcribe")
    assert transcript["text"].startswith("one two")


def test_cross_site_requests_are_rejected(launch_server):
    client = launch_server().create_client()
    assert upload_file(client).is_success
    assert client.get("/", headers={"sec-fetch-site": "cross-site"}).is_success
    assert client.get("/").headers["content-security-policy"].endswith("frame-ancestors 'self'")
    for headers in (
        {"origin": "http://localhost:1"},
        {"sec-fetch-site": "same-site"},
        {"host": "example.org"},
    ):
        assert client.post("/gradio_api/upload", files={"files": b"x"}, headers=headers).is_client_error
        assert client.get("/config", headers=headers).is_client_error


def test_startup_prints_address_and_no_gradio_advice(launch_server, capsys):
    app = launch_server()
    output = capsys.readouterr()
    assert f"Serving Earmark at {app.url}" in output.err
    assert "launch()" not in output.out


@pytest.mark.parametrize("launch_options", [{"host": "0.0.0.0"}, {"share": True}])
def test_non_loopback_server_requires_accounts(launch_options, settings, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", "")  # so that the value that the app sets is reverted
    monkeypatch.setattr("gradio.Blocks.launch", lambda *_, **__: pytest.fail("The server was launched."))
    context = create_app_context(settings)
    with pytest.raises(EarmarkError, match="earmark users add"):
        start_server(build_page(context), context, **launch_options)
