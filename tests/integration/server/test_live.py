"""The live WebSocket, and the recording that it leaves however it ends."""

import socket
import threading
import time

import numpy as np
import pytest
from sqlalchemy import select
from websockets.exceptions import ConnectionClosed, InvalidStatus

from annotate.credentials import delete_api_key, list_api_keys
from annotate.jobs.file_transcription import transcribe_file
from annotate.live.recording import recover_streams
from annotate.live.spool import JournalRecord, StreamSpool, create_spool
from annotate.workspace import WorkspaceLimits
from demo.server.rate_limits import VISITOR_JOBS_PER_HOUR
from earmark.audio.samples import SAMPLE_RATE, Span
from earmark.transcript import Hypothesis, Word
from storage.tables import Recording, Segment
from tests.support.factories import write_speech
from tests.support.models.random_checkpoints import register_gigaam_model
from tests.support.polling import wait_until
from tests.support.server import Server
from tests.support.streams import connect_live, read_example_samples, receive_until, send_audio, send_start

SAMPLES = read_example_samples()


def list_drafts(workspace):
    with workspace.database.read() as session:
        segments = session.scalars(select(Segment).order_by(Segment.start))
        return [{draft.model: draft.text for draft in segment.drafts} for segment in segments]


def list_sample_counts(workspace):
    with workspace.database.read() as session:
        return list(session.scalars(select(Recording.sample_count).order_by(Recording.id)))


def count_spooled_samples(workspace):
    return sum(
        StreamSpool(path.parent).count_samples() for path in workspace.inbox_directory.glob("*/stream.json")
    )


def test_stream_stores_final_text_and_reports_slow_and_failed_models(
    workspace, add_fake_model, launch_server
):
    released = threading.Event()
    recognizer = add_fake_model("fake", "one two", before_batch=lambda: released.wait(30))
    add_fake_model("other", "three")
    add_fake_model("broken", before_batch=lambda: 1 / 0)
    app = launch_server()
    with app.open_websocket(app.create_client(), "/live") as websocket:
        send_start(websocket, models=["fake", "other", "broken"], language="en")
        receive_until(websocket, model="broken", state="ready")
        send_audio(websocket, SAMPLES)
        wait_until(lambda: count_spooled_samples(workspace) == len(SAMPLES))
        released.set()
        events = receive_until(websocket, model="broken", state="failed")
        websocket.send('{"type": "stop"}')
        events += receive_until(websocket, type="done")
    assert any(event.get("state") == "behind" for event in events)
    finals = [event for event in events if event["type"] == "final" and event["model"] == "fake"]
    assert finals
    assert list_drafts(workspace) == [{"fake": "one two", "other": "three"}] * len(finals)
    assert list_sample_counts(workspace) == [len(SAMPLES)]
    call_count = len(recognizer.clip_lengths)
    wait_until(lambda: not app.context.workspace.services.scheduler.active_jobs)
    assert len(recognizer.clip_lengths) == call_count
    assert not list(workspace.inbox_directory.glob("live-*"))


def test_disconnect_bad_input_and_limit_keep_received_audio(workspace, add_fake_model, launch_server):
    add_fake_model()
    app = launch_server()
    client = app.create_client()
    with app.open_websocket(client, "/live") as websocket:
        send_start(websocket, language="en")
        send_audio(websocket, SAMPLES)
    wait_until(lambda: list_drafts(workspace) and all(list_drafts(workspace)))
    with app.open_websocket(client, "/live") as websocket:
        send_start(websocket, language="en")
        send_audio(websocket, SAMPLES[: 3 * SAMPLE_RATE])
        websocket.send(b"odd")
        assert "not 3 bytes" in receive_until(websocket, type="error")[-1]["message"]
        receive_until(websocket, type="done")
    app.context.workspace.limits = WorkspaceLimits(max_recording_samples=6 * SAMPLE_RATE)
    with app.open_websocket(client, "/live") as websocket:
        send_start(websocket, language="en")
        send_audio(websocket, SAMPLES[: 7 * SAMPLE_RATE])
        assert "limit of 0.1 minutes" in receive_until(websocket, type="error")[-1]["message"]
        receive_until(websocket, type="done")
    with app.open_websocket(client, "/live") as websocket:
        send_start(websocket, language="en")
        send_audio(websocket, np.zeros(SAMPLE_RATE, np.int16))
        websocket.send('{"type": "stop"}')
        assert receive_until(websocket, type="done")[-1]["recording_id"] is None
    assert list_sample_counts(workspace) == [len(SAMPLES), 3 * SAMPLE_RATE, 6 * SAMPLE_RATE]


def test_start_is_refused_with_cause(authenticated_server, workspace, tmp_path):
    app = authenticated_server
    client = app.create_key_client("reviewer")
    app.context.workspace.limits = WorkspaceLimits(max_active_jobs=0)
    for fields, cause in [
        ({}, "at least one model"),
        ({"models": [str(tmp_path)]}, "Only an admin"),
        ({"sample_rate": 8000}, "sample_rate"),
        ({"models": ["whisper-base"]}, "queue is full"),
    ]:
        with app.open_websocket(client, "/live") as websocket:
            send_start(websocket, **fields)
            assert cause in receive_until(websocket, type="error")[-1]["message"]
    assert not list(workspace.inbox_directory.iterdir())
    client.headers["origin"] = "https://other.example"
    with pytest.raises(InvalidStatus, match="403"), app.open_websocket(client, "/live"):
        pass


def test_recovery_keeps_journaled_drafts_and_segments_remainder(workspace, add_fake_model):
    add_fake_model()
    spool = create_spool(workspace, ["fake"], "en")
    spool.append_audio(SAMPLES.tobytes())
    span = Span(100, SAMPLE_RATE + 1)
    spool.append_record(JournalRecord(span=span))
    hypothesis = Hypothesis((Word("journaled", 0, 100, 0.5),))
    spool.append_record(JournalRecord(span=span, model="fake", hypothesis=hypothesis))
    with (spool.directory / "journal.jsonl").open("a") as file:
        file.write('{"span": [16')
    recover_streams(workspace).join()
    wait_until(lambda: all(list_drafts(workspace)))
    assert list_drafts(workspace)[:2] == [{"fake": "journaled"}, {"fake": "one two three four"}]
    assert list_sample_counts(workspace) == [len(SAMPLES)]


def test_dropped_connection_keeps_audio_that_was_still_queued(workspace, add_fake_model, launch_server):
    add_fake_model()
    app = launch_server()
    with app.open_websocket(app.create_client(), "/live") as websocket:
        send_start(websocket, language="en")
        receive_until(websocket, state="ready")
        send_audio(websocket, np.tile(SAMPLES, 3))
        websocket.socket.shutdown(socket.SHUT_WR)  # ends the TCP stream with no close frame
        wait_until(lambda: list_drafts(workspace) and all(list_drafts(workspace)))
    assert list_sample_counts(workspace) == [3 * len(SAMPLES)]


def test_killed_server_keeps_audio_and_final_text_of_gigaam(workspace):
    model_name = register_gigaam_model(workspace.directory, "tiny")
    samples = np.concatenate([SAMPLES, np.zeros(SAMPLE_RATE, np.int16), SAMPLES[: 2 * SAMPLE_RATE]])
    with Server(workspace.directory) as server:
        with connect_live(server) as websocket:
            send_start(websocket, models=[model_name], language="en")
            send_audio(websocket, samples)
            final = receive_until(websocket, type="final")[-1]
            receive_until(websocket, type="provisional")
            wait_until(lambda: count_spooled_samples(workspace) == len(samples))
            server.kill()
        server.start()
        wait_until(lambda: list_drafts(workspace) and all(list_drafts(workspace)), timeout_seconds=90)
    assert final["text"]
    assert list_drafts(workspace)[0] == {model_name: final["text"]}
    assert list_sample_counts(workspace) == [len(samples)]
    with workspace.database.read() as session:
        assert max(session.scalars(select(Segment.end))) > len(samples) - SAMPLE_RATE


def test_glossary_of_workspace_applies(workspace, add_fake_model, launch_server):
    add_fake_model(text="to tashkent")
    workspace.glossary_store.update_terms("en", add=["Tashkent"])
    app = launch_server()
    with app.open_websocket(app.create_client(), "/live") as websocket:
        send_start(websocket, language="en")
        send_audio(websocket, SAMPLES[: 2 * SAMPLE_RATE])
        assert "Tashkent" in receive_until(websocket, type="provisional")[-1]["text"]
        websocket.send('{"type": "stop"}')
        assert receive_until(websocket, type="final")[-1]["text"] == "to Tashkent"


def test_backlog_shares_queue_with_file_and_notice_clears(add_fake_model, launch_server, tmp_path):
    slow = add_fake_model(before_batch=lambda: time.sleep(0.3))
    slow_call_counts = []
    add_fake_model("other", before_batch=lambda: slow_call_counts.append(len(slow.clip_lengths)))
    app = launch_server()
    workspace = app.context.workspace
    path = write_speech(tmp_path / "short.wav")
    with app.open_websocket(app.create_client(), "/live") as websocket:
        send_start(websocket, language="en")
        receive_until(websocket, state="ready")
        send_audio(websocket, np.tile(np.pad(SAMPLES, (0, SAMPLE_RATE)), 8))
        receive_until(websocket, state="behind")
        transcribe_file(workspace.services, path, "other", "en", limits=workspace.limits)
        receive_until(websocket, state="ready")
        websocket.send('{"type": "stop"}')
        receive_until(websocket, type="done")
    assert slow_call_counts[-1] < len(slow.clip_lengths) - 1


def test_backlog_from_loading_is_not_reported_as_slowness(workspace, add_fake_model, launch_server):
    add_fake_model()
    app = launch_server()
    inference_lock = app.context.workspace.services.scheduler.inference_lock
    inference_lock.acquire("other job", 0)  # delays loading
    with app.open_websocket(app.create_client(), "/live") as websocket:
        send_start(websocket, language="en")
        send_audio(websocket, np.pad(SAMPLES, (0, 2 * SAMPLE_RATE)))
        wait_until(lambda: count_spooled_samples(workspace) > len(SAMPLES) + SAMPLE_RATE)
        inference_lock.release("other job")
        events = receive_until(websocket, state="ready")
    assert [event["state"] for event in events if "state" in event] == ["loading", "catching_up", "ready"]


def test_key_is_required_and_revocation_keeps_audio(
    workspace, add_fake_model, authenticated_server, monkeypatch
):
    add_fake_model()
    app = authenticated_server
    with pytest.raises(InvalidStatus, match="401"), app.open_websocket(app.create_client(), "/live"):
        pass
    monkeypatch.setattr("demo.auth.websocket_guard.REAUTHENTICATION_INTERVAL_SECONDS", 0)
    with app.open_websocket(app.create_key_client("reviewer"), "/live") as websocket:
        send_start(websocket, language="en")
        send_audio(websocket, SAMPLES)
        wait_until(lambda: count_spooled_samples(workspace) == len(SAMPLES))
        (key,) = list_api_keys(workspace, None)
        delete_api_key(workspace, key.id, None)
        send_audio(websocket, SAMPLES[:SAMPLE_RATE])
        with pytest.raises(ConnectionClosed, match="key has ended"):
            receive_until(websocket, type="done")
    wait_until(lambda: list_sample_counts(workspace) == [len(SAMPLES)])


def test_visitor_has_own_workspace_message_limit_and_quota(space_hub, add_fake_model, launch_server):
    add_fake_model()
    app = launch_server()
    client = app.create_key_client("stranger")
    with app.open_websocket(client, "/live") as websocket:
        send_start(websocket, language="en")
        send_audio(websocket, SAMPLES)
        receive_until(websocket, state="ready")
        with app.open_websocket(client, "/live") as second_websocket:
            send_start(second_websocket, language="en")
            assert "earlier recording" in receive_until(second_websocket, type="error")[-1]["message"]
        websocket.send('{"type": "stop"}')
        assert receive_until(websocket, type="done")[-1]["recording_id"]
    scheduler = app.context.workspace.services.scheduler
    wait_until(lambda: not scheduler.active_jobs)
    assert list_sample_counts(app.context.workspace) == []
    for _ in range(VISITOR_JOBS_PER_HOUR - 1):
        with app.open_websocket(client, "/live") as websocket:
            send_start(websocket, language="en")
            receive_until(websocket, type="started")
            websocket.send(SAMPLES.tobytes())
            with pytest.raises(ConnectionClosed, match="The limit is"):
                receive_until(websocket, type="error")
        wait_until(lambda: not scheduler.active_jobs)
    with app.open_websocket(client, "/live") as websocket:
        send_start(websocket, language="en")
        assert "hour" in receive_until(websocket, type="error")[-1]["message"]
