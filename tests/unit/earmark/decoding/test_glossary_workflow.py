"""A glossary that is edited on the command line applies to transcription and to drafts."""

from earmark.transcription import EXAMPLE_AUDIO_PATH
from tests.support.factories import create_recording_in_review


def test_glossary_applies_to_transcribe_command_and_drafts(run_cli, add_fake_model, workspace, tmp_path):
    add_fake_model(text="to new york")
    terms_path = tmp_path / "names.txt"
    terms_path.write_bytes("new york\r\n\r\n New  York \r\nOslo\r\n".encode("utf-16"))
    assert run_cli("glossary", "English", "--file", terms_path, "--remove", "oslo").stdout == "New York\n"
    assert "not a name or term" in run_cli("glossary", "en", "--add", "?!").stderr

    transcribe_arguments = ("transcribe", EXAMPLE_AUDIO_PATH, "--model", "fake")
    assert run_cli(*transcribe_arguments).stdout.startswith("to New York\n")
    assert run_cli(*transcribe_arguments, "--language", "fr").stdout.startswith("to new york\n")
    assert create_recording_in_review(workspace, tmp_path)[0].text == "to New York"
