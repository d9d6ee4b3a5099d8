"""The checks that RPC endpoints declare, tested on the running app."""

import pytest

from earmark.errors import EarmarkError
from tests.support.factories import import_files, list_segments, write_clip_dataset

SUBMISSION = {"token": "t", "segment": 1, "base": None, "action": "accept", "text": "corrected"}


@pytest.fixture(autouse=True)
def import_one_segment(workspace, tmp_path):
    import_files(workspace, write_clip_dataset(tmp_path / "set", ["draft"], language="en"))


def test_revision_is_attributed_to_login(authenticated_server):
    app = authenticated_server
    client = app.create_session("reviewer")
    app.call_rpc(client, "review", "submit_reviews", reviewer="admin", submissions=[SUBMISSION])
    revisions = app.call_rpc(client, "review", "list_revisions", segment_id=1)["value"]
    assert (revisions[0]["text"], revisions[0]["reviewer"]) == ("corrected", "reviewer")


def test_invalid_params_are_reported_by_name(launch_server):
    app = launch_server()
    for params, expected_error in (
        ({}, "Argument segment_id: Field required"),
        ({"segment_id": "one"}, "Argument segment_id: Input should be a valid integer"),
        ({"segment_id": 1, "segment": 1}, "Argument segment: Extra inputs are not permitted"),
    ):
        response = app.call_rpc(app.create_client(), "review", "list_revisions", **params)
        assert response["error"].startswith(expected_error)


def test_replication_failure_is_error_only_if_idempotent(launch_server, monkeypatch):
    def raise_timeout():
        raise EarmarkError("Replication timed out.")

    app = launch_server()
    client = app.create_client()
    monkeypatch.setattr(app.context.workspace, "wait_for_replication", raise_timeout)
    response = app.call_rpc(client, "review", "submit_reviews", reviewer="first", submissions=[SUBMISSION])
    assert response == {"ok": False, "error": "Replication timed out."}
    response = app.call_rpc(
        client, "library", "update_recording", recording_id=1, language="uz", speaker=None
    )
    assert response == {"ok": True, "value": "uz", "warning": "Replication timed out."}
    assert "warning" not in app.call_rpc(client, "library", "list_recordings")


def test_invalid_catalog_does_not_block_review(authenticated_server, workspace, data_directory):
    app = authenticated_server
    (data_directory / "catalogue.toml").write_text('[mine]\nsorce = "owner/name"\n')
    client = app.create_session("reviewer")
    overview = app.call_rpc(client, "review", "get_review_overview")["value"]
    assert overview["languages"]["en"]["unreviewed_count"] == 1
    response = app.call_rpc(client, "review", "submit_reviews", reviewer="reviewer", submissions=[SUBMISSION])
    assert response["value"][0]["conflict"] is None
    assert list_segments(workspace)[0].text == "corrected"
    admin = app.create_session("admin")
    (description,) = app.call_rpc(admin, "transcribe", "describe_models", models=["mine"])["value"]["models"]
    assert "catalogue.toml" in description["error"]
    response = app.call_rpc(client, "library", "send_to_review", recording_id=1, model="mine", language="en")
    assert "not in the catalog" in response["error"]


def test_statistics_event_summarizes_reviews(launch_server):
    app = launch_server()
    client = app.create_client()
    app.call_rpc(client, "review", "submit_reviews", reviewer="first", submissions=[SUBMISSION])
    event_id = client.post("/gradio_api/call/load_statistics", json={"data": ["en"]}).json()["event_id"]
    event_stream = client.get(f"/gradio_api/call/load_statistics/{event_id}").text
    assert "event: complete" in event_stream
    assert "None has had a second pass" in event_stream
