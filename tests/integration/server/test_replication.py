"""Writes that a Space has acknowledged survive the loss of its disk."""

import os
import random
import shutil
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
from sqlalchemy import select, text

from annotate.corpus.recordings import delete_recordings
from annotate.corpus.search import search_segments
from annotate.workspace import Workspace
from earmark.audio.samples import SAMPLE_RATE, Span
from earmark.errors import EarmarkError
from earmark.settings import Settings
from storage.replication import replicator, request_budget
from storage.replication.replicator import ReplicationTimeoutError
from storage.tables import Promotion, Revision
from tests.support.factories import (
    create_recording_in_review,
    import_files,
    lease_segments,
    list_segments,
    submit_review,
    write_clip_dataset,
)
from tests.support.languages import write_language_file
from tests.support.mocks.fake_space import BUCKET_NAME, SPACE_TOKEN
from tests.support.server import REPOSITORY_ROOT

KILL_COUNT = 4
REQUESTS_PER_SECOND = request_budget.REQUESTS_PER_SECOND  # before a fixture raises it


def open_replicated_workspace(directory):
    return Workspace(Settings(home=directory), bucket_name=BUCKET_NAME)


def dump_database(workspace):
    with workspace.database.open_snapshot() as connection:
        return [line for line in connection.iterdump() if "trigrams" not in line]


def import_and_replicate(workspace, directory, texts):
    manifest_path = write_clip_dataset(directory / "clips", texts, language="en")
    assert not import_files(workspace, manifest_path).failures
    workspace.wait_for_replication()


def run_worker_until_killed(directory, delay_seconds):
    """Kill a worker `delay_seconds` after its first acknowledged write, and return all such writes."""
    with subprocess.Popen(
        [sys.executable, "-m", "tests.integration.server.replication_worker"],
        cwd=REPOSITORY_ROOT,
        env=os.environ | {"EARMARK_HOME": str(directory), "EARMARK_BUCKET": BUCKET_NAME},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as worker:
        first_line = worker.stdout.readline()
        if not first_line:  # an injected failure may abort the startup
            assert "did not respond" in worker.stderr.read().splitlines()[-1]
            return []
        time.sleep(delay_seconds)
        worker.kill()
        return (first_line + worker.stdout.read()).split()


def test_acknowledged_writes_survive_kills_and_disk_loss(space_hub, tmp_path):
    space_hub.max_latency_seconds = 0.03
    space_hub.failure_rate = 0.08
    generator = random.Random(0)
    directory = tmp_path / "disk"
    acknowledged_names = []
    kill_count = 0
    while kill_count < KILL_COUNT:
        names = run_worker_until_killed(directory, generator.uniform(0, 0.8))
        if names:
            acknowledged_names += names
            kill_count += 1
        shutil.rmtree(directory)

    space_hub.max_latency_seconds = 0
    space_hub.failure_rate = 0
    workspace = open_replicated_workspace(directory)
    segments_by_text = {segment.text: segment for segment in list_segments(workspace)}
    with workspace.database.read() as session:
        assert set(acknowledged_names) <= set(session.scalars(select(Promotion.model)))
        revision_texts = session.scalars(select(Revision.text)).all()
    for name in acknowledged_names:
        assert revision_texts.count(name) == 1
        file_name = segments_by_text[name].recording.file_name
        assert len(workspace.audio_store.read_clip(file_name, Span(0, SAMPLE_RATE))) == SAMPLE_RATE
        model_files = {path.name for path in (workspace.models_directory / name).iterdir()}
        assert model_files == {"0.wav", "manifest.jsonl", "earmark.json"}


def test_restored_database_equals_the_original(space_hub, tmp_path, add_fake_model, data_directory):
    add_fake_model()
    workspace = open_replicated_workspace(data_directory)
    segments = create_recording_in_review(workspace, tmp_path, repeat_count=2)
    import_and_replicate(workspace, tmp_path, ["ខ្មែរ '; --", "دەنگ"])
    lease_segments(workspace)
    submit_review(workspace, segments[0].id, "typed", editing_seconds=0.1 + 0.2)
    with pytest.raises(ZeroDivisionError), workspace.database.write() as session:
        session.execute(text("DELETE FROM recordings"))
        raise ZeroDivisionError
    workspace.wait_for_replication()
    workspace.replicator.upload_auxiliary_files()

    restored_workspace = open_replicated_workspace(tmp_path / "restored")
    assert dump_database(restored_workspace) == dump_database(workspace)
    assert len(search_segments(restored_workspace, "typed").hits) == 1
    assert (restored_workspace.directory / "catalogue.toml").exists()


def test_glossary_update_is_replicated_immediately(space_hub, tmp_path):
    open_replicated_workspace(tmp_path / "first").glossary_store.update_terms("en", add=["Erbil"])
    assert open_replicated_workspace(tmp_path / "second").glossary_store.list_terms("en") == ["Erbil"]


def test_language_definition_is_replicated(space_hub, tmp_path, data_directory):
    workspace = open_replicated_workspace(tmp_path / "first")
    write_language_file(workspace.directory, "naq", 'name = "Nama"')
    workspace.replicator.upload_auxiliary_files()
    assert open_replicated_workspace(data_directory).languages.load_language("naq").name == "Nama"


def test_restore_command_downloads_a_bucket(space_hub, tmp_path, run_cli, data_directory):
    import_and_replicate(open_replicated_workspace(tmp_path / "space"), tmp_path, ["one"])
    original_files = space_hub.bucket_files.copy()
    assert run_cli("restore", f"hf://buckets/{BUCKET_NAME}").exit_code == 0
    assert [segment.text for segment in list_segments(Workspace(Settings(home=data_directory)))] == ["one"]
    assert space_hub.bucket_files == original_files


@pytest.mark.parametrize("fault", ["/tree", "/resolve", "missing_journal", "no_database", "corrupt_snapshot"])
def test_failed_restore_leaves_the_replica_unchanged(space_hub, tmp_path, fault):
    import_and_replicate(open_replicated_workspace(tmp_path / "first"), tmp_path, ["one"])
    bucket_files = space_hub.bucket_files
    database_paths = sorted(path for path in bucket_files if path.startswith("database"))
    snapshot_path, journal_path = database_paths[:2]
    if fault == "missing_journal":
        del bucket_files[journal_path]
    elif fault == "no_database":
        for path in database_paths:
            del bucket_files[path]
    elif fault == "corrupt_snapshot":
        bucket_files[snapshot_path] = bucket_files[journal_path]
    else:
        space_hub.blocked_path = fault
    original_files = bucket_files.copy()

    with pytest.raises(EarmarkError) as error_info:
        open_replicated_workspace(tmp_path / "second")
    bucket_files.pop("starts/00000002", None)
    assert bucket_files == original_files
    assert not (tmp_path / "second/earmark.db").exists()
    assert SPACE_TOKEN not in str(error_info.value)


def test_replication_times_out_during_an_outage_then_recovers(space_hub, tmp_path, monkeypatch):
    workspace = open_replicated_workspace(tmp_path / "first")
    import_and_replicate(workspace, tmp_path, ["draft"])
    space_hub.blocked_path = "/batch"
    submit_review(workspace, 1, "one")
    with monkeypatch.context() as patch:
        patch.setattr(replicator, "REPLICATION_TIMEOUT_SECONDS", 1)
        with pytest.raises(ReplicationTimeoutError, match=r"timed out.*did not respond"):
            workspace.wait_for_replication()
    space_hub.blocked_path = None
    workspace.wait_for_replication()
    assert list_segments(open_replicated_workspace(tmp_path / "second"))[0].text == "one"


def test_superseded_generation_acknowledges_nothing(space_hub, tmp_path, monkeypatch):
    old_workspace = open_replicated_workspace(tmp_path / "old")
    import_and_replicate(old_workspace, tmp_path, ["draft"])
    open_replicated_workspace(tmp_path / "new")
    submit_review(old_workspace, 1, "two")
    monkeypatch.setattr(replicator, "REPLICATION_TIMEOUT_SECONDS", 1)
    with pytest.raises(ReplicationTimeoutError, match="newer instance"):
        old_workspace.wait_for_replication()


def test_deleted_recording_is_removed_from_the_bucket(space_hub, tmp_path):
    workspace = open_replicated_workspace(tmp_path / "space")
    import_and_replicate(workspace, tmp_path, ["one", "two"])
    delete_recordings(workspace, [1])
    workspace.wait_for_replication()
    assert sorted(path.split("/")[0] for path in space_hub.bucket_files) == ["audio", "database", "starts"]


def test_public_bucket_is_rejected(space_hub, tmp_path):
    space_hub.repository_privacy[BUCKET_NAME] = False
    with pytest.raises(EarmarkError, match="is public"):
        open_replicated_workspace(tmp_path / "space")
    assert not space_hub.bucket_files


def test_continuous_saves_use_under_half_of_free_api_limit(space_hub, tmp_path, monkeypatch):
    """Time passes only while replication waits, which is the worst case: a Hub with no latency."""
    delays = []
    request_times = []
    start_time = time.monotonic()  # an earlier test's replication thread may also read the patched clock
    monkeypatch.setattr(request_budget, "REQUESTS_PER_SECOND", REQUESTS_PER_SECOND)
    monkeypatch.setattr(
        request_budget,
        "time",
        SimpleNamespace(monotonic=lambda: start_time + sum(delays), sleep=delays.append),
    )
    monkeypatch.setattr(replicator, "MIN_UPLOAD_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(replicator, "SNAPSHOT_INTERVAL_UPLOADS", 40)
    space_hub.on_bucket_request = lambda: request_times.append(sum(delays))
    workspace = open_replicated_workspace(tmp_path / "disk")
    import_and_replicate(workspace, tmp_path, ["draft"])
    space_hub.failure_rate = 0.05
    save_count = 0
    while sum(delays) <= 300 and len(request_times) < 500:
        save_count += 1
        with workspace.database.write() as session:
            session.add(Promotion(language="fr", model=f"model-{save_count}", previous_model=""))
        workspace.wait_for_replication()
    workspace.close()
    assert len(request_times) < 1000 / 2
    assert save_count > 80
