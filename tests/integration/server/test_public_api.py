"""The examples in docs/api.md, and the errors of the public endpoints."""

import re
import shutil
import zipfile

import pytest
from gradio_client import Client, handle_file

from demo.server.rate_limits import RateLimiter
from earmark.transcription import EXAMPLE_AUDIO_PATH
from tests.support.mocks.fake_space import OAUTH_TOKEN, PERSONAL_TOKEN
from tests.support.server import REPOSITORY_ROOT

API_DOCS = (REPOSITORY_ROOT / "docs/api.md").read_text(encoding="utf-8")
CLIENT_EXAMPLE, _, LIBRARY_EXAMPLE = re.findall(r"(?s)```python\n(.*?)```", API_DOCS)


@pytest.fixture(autouse=True)
def write_example_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(EXAMPLE_AUDIO_PATH, "talk.flac")
    (tmp_path / "talk.srt").write_text("1\n00:00:00,000 --> 00:00:03,000\nthe reference text\n")


def test_client_example_runs(launch_server, add_fake_model, capsys, data_directory):
    add_fake_model("whisper-base", "the model hypothesis")
    app = launch_server()
    app.context.workspace.glossary_store.update_terms("en", ["Hypothesis"])
    capsys.readouterr()
    exec(CLIENT_EXAMPLE.replace("http://127.0.0.1:7860", app.url), {})
    *_, text, added_count, reviewed_count, export_path = capsys.readouterr().out.splitlines()
    assert (text, added_count, reviewed_count) == (" ".join(3 * ["the model Hypothesis"]), "1", "1")
    with zipfile.ZipFile(export_path) as archive:
        assert any(b"the reference text" in archive.read(name) for name in archive.namelist())
    assert len(list(data_directory.rglob("*.flac"))) == 1
    assert [path.name for path in data_directory.rglob("*.db")] == ["earmark.db"]


@pytest.mark.network
def test_library_example_runs(capsys):
    exec(LIBRARY_EXAMPLE, {})
    text, *segment_lines = capsys.readouterr().out.splitlines()
    assert len(segment_lines) == 3
    assert len(text.split()) > 15
    assert all(line.split()[1] in text for line in segment_lines)


def test_invalid_request_error_names_cause(launch_server, add_fake_model):
    add_fake_model()
    client = Client(launch_server().url, verbose=False)
    for arguments, expected_error in (
        ((handle_file("talk.srt"), "fake"), "talk.srt: This file has no audio"),
        ((handle_file("talk.flac"), "<fake>"), "<fake> is not a catalog name"),
        ((handle_file("talk.flac"), "fake", "elvish"), "not a language code"),
        (("talk.flac", "fake"), "Argument"),
    ):
        with pytest.raises(Exception, match=expected_error):
            client.predict(*arguments, api_name="/transcribe")
    with pytest.raises(Exception, match="Nothing has been reviewed"):
        client.predict(api_name="/export")


def test_export_transcripts_returns_archive_of_documents(launch_server):
    client = Client(launch_server().url, verbose=False)
    client.predict([handle_file("talk.flac"), handle_file("talk.srt")], "en", api_name="/import")
    for arguments in ({"language": "en"}, {"recording_ids": [1]}):
        archive_path = client.predict(timestamps=True, **arguments, api_name="/export_transcripts")
        assert zipfile.ZipFile(archive_path).read("talk.txt") == b"[00:00:00] the reference text\n"
    with pytest.raises(Exception, match="'pdf' is not a transcript format"):
        client.predict("pdf", api_name="/export_transcripts")


def test_space_client_is_visitor_without_personal_token(
    space_hub, launch_server, add_fake_model, data_directory
):
    app = launch_server()
    add_fake_model()
    app.context.visitor_quotas.jobs_by_visitor = RateLimiter("1 per hour")
    visitor, admin = (
        Client(app.url, token=False, headers={"X-Earmark-Token": token}, verbose=False)
        for token in (OAUTH_TOKEN, PERSONAL_TOKEN)
    )
    assert visitor.predict(handle_file("talk.flac"), "fake", api_name="/transcribe")["segments"]
    assert not list(data_directory.rglob("*.flac"))
    with pytest.raises(Exception, match="Sorry, the demo allows"):
        visitor.predict(handle_file("talk.flac"), "fake", api_name="/transcribe")
    with pytest.raises(Exception, match="403"):
        visitor.predict(api_name="/status")
    assert admin.predict([handle_file("talk.flac")], "en", "fake", api_name="/import")["added"] == 3
    assert any(name.startswith("audio/") for name in space_hub.bucket_files)
    response = app.create_session().post("/gradio_api/upload", files={"files": 51_000_000 * b"x"})
    assert response.status_code == 413
    assert "50 MB" in response.text
