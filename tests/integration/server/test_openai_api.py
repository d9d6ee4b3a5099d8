"""The OpenAI-compatible API, called with the `openai` package on a local server."""

import threading
from contextlib import suppress

import httpx2
import openai
import pytest
from openai.types.audio import Transcription, TranscriptionDiarized, TranscriptionVerbose

from annotate.training.model_registry import store_default_model
from benchmarks.ge2e_encoder import get_ge2e_encoder_path
from earmark.audio.samples import to_seconds
from earmark.diarization import diarizer
from earmark.errors import ModelError
from earmark.transcription import EXAMPLE_AUDIO_PATH
from tests.support.calls import create_call_channels, write_channels
from tests.support.conversations import write_conversation
from tests.support.factories import list_segments
from tests.support.media import EXAMPLE_WAVEFORM
from tests.support.mocks.fake_recognizer import write_fake_checkpoint
from tests.support.polling import wait_until

REJECTED_PARAMETERS = [
    ("include", {"include": ["logprobs"]}),
    ("keywords", {"keywords": ["Earmark"]}),
    ("known_speaker_names", {"known_speaker_names": ["agent"]}),
    ("response_format", {"response_format": "xml"}),
    ("timestamp_granularities", {"timestamp_granularities": ["word"]}),
    ("stream", {"stream": True, "response_format": "srt"}),
    ("language", {"language": "12345"}),
    ("language", {"model": "whisper-1"}),
    ("language", {"model": "whisper-1", "language": "qqq"}),
    ("language", {"model": "en", "language": "fr"}),
    ("languages", {"languages": ["en", "fr"]}),
    ("file", {"file": ("../a.wav", b"not audio")}),
    ("file", {"file": ("a.wav", b""), "stream": True}),
    ("file", {"file": ("a.zip", EXAMPLE_AUDIO_PATH.read_bytes()), "extra_body": {"review": True}}),
]


def create_client(app, api_key="unused"):
    http_client = httpx2.Client(trust_env=False)
    return openai.OpenAI(base_url=f"{app.url}/v1", api_key=api_key, max_retries=0, http_client=http_client)


def transcribe_audio(client, **parameters):
    return client.audio.transcriptions.create(**{"file": EXAMPLE_AUDIO_PATH, "model": "fake"} | parameters)


def test_formats_match_specification(add_fake_model, launch_server, tmp_path):
    add_fake_model(text="one two")
    app = launch_server()
    client = create_client(app)
    result = transcribe_audio(client, prompt="Hi", temperature=0.2, chunking_strategy={"type": "server_vad"})
    text = Transcription.model_validate(result.to_dict()).text
    assert text.startswith("one two")
    assert transcribe_audio(client, response_format="text", languages=["en"]) == f"{text}\n"
    assert transcribe_audio(client, response_format="srt").startswith("1\n00:00:0")
    assert transcribe_audio(client, response_format="vtt").startswith("WEBVTT")

    granularities = ["word", "segment"]
    result = transcribe_audio(client, response_format="verbose_json", timestamp_granularities=granularities)
    verbose = TranscriptionVerbose.model_validate(result.to_dict())
    assert (verbose.language, verbose.duration) == ("english", to_seconds(len(EXAMPLE_WAVEFORM)))
    assert "".join(segment.text for segment in verbose.segments) == text
    assert [word.word for word in verbose.words] == text.split()
    assert verbose.segments[-1].start < verbose.words[-1].start < verbose.segments[-1].end

    call_path = write_channels(tmp_path / "call.wav", create_call_channels())
    result = transcribe_audio(client, file=call_path, response_format="diarized_json")
    diarized = TranscriptionDiarized.model_validate(result.to_dict())
    assert (diarized.segments[0].speaker, diarized.segments[-1].speaker) == ("A", "B")
    events = list(transcribe_audio(client, file=call_path, response_format="diarized_json", stream=True))
    assert [event.to_dict() for event in events if event.type == "transcript.text.segment"] == [
        segment.to_dict() for segment in diarized.segments
    ]
    assert events[-1].text == diarized.text

    workspace = app.context.workspace
    assert list_segments(workspace) == []
    assert [*workspace.directory.rglob("*.flac"), *workspace.directory.rglob("*.wav")] == []


def test_stream_sends_partial_text_errors_and_cancels(add_fake_model, launch_server, tmp_path):
    recognizer = add_fake_model(text="one two")
    app = launch_server()
    client = create_client(app)
    call_path = write_channels(tmp_path / "call.wav", create_call_channels())
    *deltas, done = transcribe_audio(client, file=call_path, stream=True)
    assert "".join(event.delta for event in deltas) == done.text == " ".join(["one two"] * len(deltas))

    first_delta_received = threading.Event()

    def fail_second_batch():
        if recognizer.clip_lengths:
            assert first_delta_received.wait(30)
            raise ModelError("The device failed.")

    recognizer.clip_lengths.clear()
    recognizer.before_batch = fail_second_batch
    stream = transcribe_audio(client, file=call_path, stream=True)
    assert next(stream).delta == "one two"
    first_delta_received.set()
    with pytest.raises(openai.APIError, match="The device failed"):
        list(stream)

    scheduler = app.context.workspace.services.scheduler
    scheduler.inference_lock.acquire("other job", 0)
    with pytest.raises(openai.APITimeoutError):
        transcribe_audio(client, timeout=1)
    wait_until(lambda: not scheduler.active_jobs)
    scheduler.release_locks("other job")


def test_invalid_parameters_are_rejected_by_name(add_fake_model, launch_server):
    add_fake_model()
    app = launch_server()
    client = create_client(app)
    for name, parameters in REJECTED_PARAMETERS:
        with pytest.raises(openai.BadRequestError) as error_info:
            transcribe_audio(client, **parameters)
        assert (error_info.value.param, error_info.value.type) == (name, "invalid_request_error"), parameters
    with pytest.raises(openai.NotFoundError) as error_info:
        transcribe_audio(client, model="en-misspelled")
    assert error_info.value.code == "model_not_found"
    for content_type in ("application/json", "multipart/form-data"):
        response = app.create_client().post(
            "/v1/audio/transcriptions", content=b"{}", headers={"content-type": content_type}
        )
        assert (response.status_code, response.json()["error"]["type"]) == (400, "invalid_request_error")


def test_key_uses_default_model_and_sends_to_review(add_fake_model, authenticated_server, tmp_path):
    app = authenticated_server
    workspace = app.context.workspace
    add_fake_model(text="old")
    add_fake_model("better", text="new")
    with pytest.raises(openai.AuthenticationError) as error_info:
        create_client(app, "earmark_unknown").models.list()
    assert error_info.value.code == "invalid_api_key"

    client = create_client(app, app.create_api_key("reviewer"))
    assert {"fake", "better", "en", "whisper-1"} <= {model.id for model in client.models.list()}
    assert transcribe_audio(client, model="en").text.startswith("old")
    store_default_model(workspace, "en", "better")
    assert transcribe_audio(client, model="en").text.startswith("new")
    with pytest.raises(openai.NotFoundError, match="Only an admin"):
        transcribe_audio(client, model=str(tmp_path))

    result = transcribe_audio(client, model="whisper-1", language="en", extra_body={"review": True})
    assert result.text.startswith("new")
    wait_until(lambda: " ".join(segment.text or "" for segment in list_segments(workspace)) == result.text)


def test_review_reuses_transcript_of_mono_audio_and_call(add_fake_model, launch_server, tmp_path):
    recognizer = add_fake_model(text="one two")
    app = launch_server()
    workspace = app.context.workspace
    segment_count = 0
    for path in (EXAMPLE_AUDIO_PATH, write_channels(tmp_path / "call.wav", create_call_channels())):
        options = {"file": path, "response_format": "verbose_json", "extra_body": {"review": True}}
        segment_count += len(transcribe_audio(create_client(app), **options).segments)
        wait_until(lambda: not workspace.services.scheduler.active_jobs)
        assert [segment.text for segment in list_segments(workspace)] == ["one two"] * segment_count
        assert len(recognizer.clip_lengths) == segment_count


def test_whisper_1_uses_only_language_of_team(add_fake_model, launch_server):
    add_fake_model(text="english")
    add_fake_model("tuned", text="uzbek", languages=["uz"])
    app = launch_server()
    workspace = app.context.workspace
    client = create_client(app)
    store_default_model(workspace, "uz", "tuned")
    assert transcribe_audio(client, model="whisper-1").text.startswith("uzbek")
    transcribe_audio(client, model="en", extra_body={"review": True})
    wait_until(lambda: list_segments(workspace))
    with pytest.raises(openai.BadRequestError, match="EARMARK_API_LANGUAGE"):
        transcribe_audio(client, model="whisper-1")


def test_whisper_1_uses_configured_language(add_fake_model, launch_server, monkeypatch):
    add_fake_model(text="english")
    add_fake_model("tuned", text="uzbek", languages=["uz"])
    monkeypatch.setenv("EARMARK_API_LANGUAGE", "English")
    app = launch_server()
    client = create_client(app)
    store_default_model(app.context.workspace, "uz", "tuned")
    assert transcribe_audio(client, model="whisper-1").text.startswith("english")
    assert transcribe_audio(client, model="whisper-1", language="uz").text.startswith("uzbek")


def test_visitor_has_catalog_models_and_quota(space_hub, add_fake_model, launch_server, tmp_path):
    add_fake_model(text="public")
    write_fake_checkpoint(tmp_path / "private", "private")
    app = launch_server()
    store_default_model(app.context.workspace, "en", str(tmp_path / "private"))
    client = create_client(app, app.create_api_key("stranger"))
    assert transcribe_audio(client, model="en").text.startswith("public")
    with pytest.raises(openai.PermissionDeniedError, match="Only a reviewer"):
        transcribe_audio(client, extra_body={"review": True})
    with pytest.raises(openai.RateLimitError):
        for _ in range(100):
            with suppress(openai.BadRequestError):
                transcribe_audio(client, file=("a.wav", b""))


@pytest.mark.network
def test_speakers_are_found_in_mono_audio(
    speech_directory, add_fake_model, launch_server, tmp_path, monkeypatch
):
    recognizer = add_fake_model()
    app = launch_server()
    client = create_client(app)
    path = write_conversation(speech_directory, tmp_path / "conversation.wav")
    monkeypatch.setattr(diarizer, "DEFAULT_SPEAKER_MODEL", str(get_ge2e_encoder_path()))
    result = transcribe_audio(client, file=path, response_format="diarized_json", extra_body={"review": True})
    assert [segment.speaker for segment in result.segments] == ["A", "B", "A", "B"]
    wait_until(lambda: not app.context.workspace.services.scheduler.active_jobs)
    assert len(recognizer.clip_lengths) == len(result.segments)

    monkeypatch.setattr(diarizer, "DEFAULT_SPEAKER_MODEL", str(tmp_path / "missing.onnx"))
    with pytest.raises(openai.InternalServerError, match="no speaker embedding model"):
        transcribe_audio(client, file=path, response_format="diarized_json")
