import io
import zipfile

import pytest

from annotate.corpus.documents import DocumentRequest, create_document_download, export_document_archive
from annotate.corpus.recordings import delete_recordings, rename_recording
from earmark.errors import EarmarkError
from earmark.formats.registry import DOCUMENT_FORMAT_NAMES
from tests.support.calls import create_call_channels, write_channels
from tests.support.factories import (
    import_files,
    submit_review,
    transcribe_file,
    write_clip_dataset,
    write_speech,
)
from tests.support.transcripts import import_recording

TXT_REQUEST = DocumentRequest("txt")
FILE_NAMES_BY_DISPLAY_NAME = [
    ("talk.wav", "talk.txt"),
    ("talk.mp3", "talk (2).txt"),
    ("TALK (2)", "TALK (2) (2).txt"),
    ("caf\u00e9", "caf\u00e9.txt"),
    ("cafe\u0301", "cafe\u0301 (2).txt"),
    ("../../outside.wav", "_.._outside.txt"),
    ("/absolute", "_absolute.txt"),
    ("C:\\a\\b?.wav", "C__a_b_.txt"),
    ("..", "recording.txt"),
    ("CON.wav", "CON_.txt"),
    ("\u202evaw.exe v1.2", "vaw.exe v1.2.txt"),
    ("ក" * 255, "ក" * 66 + ".txt"),
]


def read_directory(directory):
    return {path.name: path.read_text(encoding="utf-8") for path in directory.iterdir()}


def test_equal_and_hostile_names_give_separate_files_in_directory(workspace, run_cli, tmp_path):
    texts = [f"text {index}" for index in range(len(FILE_NAMES_BY_DISPLAY_NAME))]
    import_files(workspace, write_clip_dataset(tmp_path / "set", texts, language="en"))
    expected = {}
    for index, (display_name, file_name) in enumerate(FILE_NAMES_BY_DISPLAY_NAME):
        rename_recording(workspace, index + 1, display_name)
        expected[file_name] = f"text {index}\n"
    output_directory = tmp_path / "a/b/output"
    assert run_cli("export-transcripts", output_directory).exit_code == 0
    assert read_directory(output_directory) == expected
    assert len(list((tmp_path / "a").rglob("*.txt"))) == len(expected)
    download = create_document_download(workspace, range(1, len(texts) + 1), TXT_REQUEST)
    with zipfile.ZipFile(io.BytesIO(download.content)) as archive:
        assert {name: archive.read(name).decode() for name in archive.namelist()} == expected


def test_command_writes_every_format_and_overwrites_only_on_request(workspace, run_cli, tmp_path):
    first, second, _ = import_recording(workspace, tmp_path, "talk.wav", ["one,", "too", "And three."])
    submit_review(workspace, second.id, "hallucination", "no_speech")
    output_directory = tmp_path / "output"
    for format_name in DOCUMENT_FORMAT_NAMES:
        assert run_cli("export-transcripts", output_directory, "--format", format_name).exit_code == 0
    assert {path.suffix[1:] for path in output_directory.glob("talk.*")} == set(DOCUMENT_FORMAT_NAMES)
    submit_review(workspace, first.id, "Corrected,")
    result = run_cli("export-transcripts", output_directory)
    assert result.exit_code == 1
    assert "talk.txt already exists" in result.stderr
    assert (output_directory / "talk.txt").read_text() == "one, and three.\n"
    assert run_cli("export-transcripts", output_directory, "--overwrite", "--timestamps").exit_code == 0
    assert (output_directory / "talk.txt").read_text() == "[00:00:00] Corrected, and three.\n"


def test_script_applies_to_uzbek_only_and_language_selects_recordings(workspace, run_cli, tmp_path):
    import_recording(workspace, tmp_path, "uz.wav", ["Salom, do'stim."], "uz")
    import_recording(workspace, tmp_path, "en.wav", ["Hello."])
    run_cli("export-transcripts", tmp_path / "all", "--script", "cyrillic")
    assert read_directory(tmp_path / "all") == {"uz.txt": "Салом, дўстим.\n", "en.txt": "Hello.\n"}
    run_cli("export-transcripts", tmp_path / "uzbek", "--language", "Uzbek")
    assert read_directory(tmp_path / "uzbek") == {"uz.txt": "Salom, do'stim.\n"}


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        (["--format", "pdf"], "'pdf'"),
        (["--line-length", "3"], "not 3"),
        (["--language", "km"], "no recordings in km"),
    ],
)
def test_invalid_command_names_cause_and_writes_nothing(run_cli, tmp_path, arguments, expected_error):
    result = run_cli("export-transcripts", tmp_path / "output", *arguments)
    assert result.exit_code != 0
    assert expected_error in result.stderr
    assert not (tmp_path / "output").exists()


def test_channels_of_call_share_one_document(workspace, add_fake_model, tmp_path):
    add_fake_model(text="Hello.")
    call_path = write_channels(tmp_path / "call.wav", create_call_channels())
    import_files(workspace, call_path, models=["fake"], language="en")
    download = create_document_download(workspace, [2], TXT_REQUEST)
    assert download == create_document_download(workspace, [1, 2], TXT_REQUEST)
    assert download.name == "call.txt"
    speakers = [paragraph.partition(":")[0] for paragraph in download.content.decode().split("\n\n")]
    assert list(dict.fromkeys(speakers)) == ["Speaker 1", "Speaker 2"]


def test_recording_outside_review_gives_its_draft(workspace, add_fake_model, tmp_path):
    add_fake_model(text="draft")
    transcribe_file(workspace, write_speech(tmp_path / "talk.wav"), models=["fake"])
    assert create_document_download(workspace, [1], TXT_REQUEST).content.split() == [b"draft"] * 3


def test_recording_without_text_is_reported(workspace, tmp_path):
    (segment,) = import_recording(workspace, tmp_path, "talk.wav", ["a"])
    submit_review(workspace, segment.id, "", "no_speech")
    assert create_document_download(workspace, [1], TXT_REQUEST).empty_names == ["talk.txt"]


def test_deleting_recording_deletes_archives(workspace, tmp_path):
    import_recording(workspace, tmp_path, "talk.wav", ["a"])
    archive_path = export_document_archive(workspace, [1], TXT_REQUEST)
    assert zipfile.ZipFile(archive_path).namelist() == ["talk.txt"]
    delete_recordings(workspace, [1])
    assert not archive_path.exists()
    with pytest.raises(EarmarkError, match="deleted"):
        create_document_download(workspace, [1], TXT_REQUEST)
