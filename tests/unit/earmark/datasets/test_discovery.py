"""Importing manifests and subtitles, as spreadsheets and other tools save them."""

import json

import pytest

from earmark.datasets.discovery import discover_entries

EXPECTED_ROWS = [("a.wav", 'ខ្មែរ, "ភាសា"'), ("b.wav", "ئەم ڕۆژە")]
KHMER_TEXT, SORANI_TEXT = (text for _, text in EXPECTED_ROWS)
QUOTED_KHMER_TEXT = '"ខ្មែរ, ""ភាសា"""'
JSONL = "".join(json.dumps({"audio_filepath": name, "text": text}) + "\n" for name, text in EXPECTED_ROWS)
CSV = f"file_name,transcription\na.wav,{QUOTED_KHMER_TEXT}\nb.wav,{SORANI_TEXT}\n"


@pytest.fixture
def discover_file(tmp_path):
    """A function that writes one file beside a.wav and b.wav, and runs discovery on it."""
    for audio_name, _ in EXPECTED_ROWS:
        (tmp_path / audio_name).touch()

    def write_and_discover(file_name, content, encoding="utf-8"):
        (tmp_path / file_name).write_bytes(content.encode(encoding))
        return discover_entries([tmp_path / file_name])

    return write_and_discover


@pytest.mark.parametrize(
    ("file_name", "content", "encoding"),
    [
        ("manifest.jsonl", JSONL, "utf-8"),
        ("manifest.json", JSONL.replace("\n", "\r\n") + "\r\n", "utf-8-sig"),
        ("metadata.jsonl", JSONL.replace("audio_filepath", "file_name"), "utf-8"),
        ("metadata.csv", CSV, "utf-8"),
        ("metadata.csv", CSV.replace("\n", "\r\n"), "utf-8-sig"),
        ("metadata.csv", "My clips,\n,\n" + CSV + ",\n", "utf-8"),
        (
            "metadata.csv",
            f"sep=;\n File Name ;Text;\na.wav;{QUOTED_KHMER_TEXT};\nb.wav;{SORANI_TEXT};",
            "utf-8",
        ),
        ("validated.tsv", f"path\tsentence\na.wav\t{KHMER_TEXT}\nb.wav\t{SORANI_TEXT}\n", "utf-8"),
        ("excel.tsv", f"path\tsentence\r\na.wav\t{QUOTED_KHMER_TEXT}\r\nb.wav\t{SORANI_TEXT}\r\n", "utf-16"),
    ],
)
def test_manifest_dialects_give_same_entries(discover_file, file_name, content, encoding):
    result = discover_file(file_name, content, encoding)
    assert result.errors == []
    assert [(entry.audio_path.name, entry.text) for entry in result.entries] == EXPECTED_ROWS


def test_common_voice_directory_gives_validated_clips_with_splits(tmp_path):
    (tmp_path / "clips").mkdir()
    clips_by_manifest = {"train": "a", "test": "b", "validated": "ab", "invalidated": "c"}
    for manifest_name, clip_names in clips_by_manifest.items():
        rows = [f'v{name}\t{name}.mp3\t"Open quote {name}\tuz\n' for name in clip_names]
        (tmp_path / f"{manifest_name}.tsv").write_text("client_id\tpath\tsentence\tlocale\n" + "".join(rows))
        for name in clip_names:
            (tmp_path / "clips" / f"{name}.mp3").touch()
    entries = sorted(discover_entries([tmp_path]).entries, key=lambda entry: entry.audio_path)
    assert [(entry.text, entry.speaker, entry.language, entry.split) for entry in entries] == [
        ('"Open quote a', "va", "uz", "train"),
        ('"Open quote b', "vb", "uz", "test"),
    ]


def test_leading_comment_in_json_lines_is_single_error(discover_file):
    result = discover_file("m.jsonl", f"# from March\n{JSONL}\n")
    assert len(result.entries) == len(EXPECTED_ROWS)
    assert len(result.errors) == 1
    assert "line 1: this is not valid JSON" in result.errors[0]


def test_empty_manifest_is_reported(discover_file):
    assert "is empty" in discover_file("m.jsonl", "\n").errors[0]


@pytest.mark.parametrize(
    ("invalid_line", "expected_message"),
    [
        ('{"audio_filepath": "a.wav", ', "not valid JSON"),
        ('{"audio_filepath": "missing.wav"}', "missing.wav was not found"),
        ('{"audio_filepath": "a.wav", "offset": -1}', "offset must be a number"),
        ('{"audio_filepath": "a.wav", "split": "trian"}', "use train, dev or test"),
        ('{"audio_filepath": "a.wav", "text": ["x"]}', "must be text"),
    ],
)
def test_invalid_row_is_reported_by_line_and_others_load(discover_file, invalid_line, expected_message):
    result = discover_file("m.jsonl", f"{JSONL}\n{invalid_line}\n")
    assert len(result.entries) == 2
    assert "m.jsonl line 4: " in result.errors[0]
    assert expected_message in result.errors[0]


def test_unquoted_comma_is_error_instead_of_truncated_text(discover_file):
    result = discover_file("m.csv", "file_name,text\na.wav,yes, no\nb.wav,fine\n")
    assert [entry.text for entry in result.entries] == ["fine"]
    assert "line 2" in result.errors[0]


@pytest.mark.parametrize(
    ("file_name", "content"),
    [
        (
            "a.srt",
            "1\r\n00:00:01,000 --> 00:00:02,500\r\n<i>one</i>\r\n& 2\r\n\r\n"
            "2\r\n00:01:00,000 --> 00:01:01,000\r\n3",
        ),
        (
            "a.uz.vtt",
            "WEBVTT\n\nx\n00:01.000 --> 00:02.500 line:0\none &amp; 2\n\nNOTE hi\n\n"
            "01:00.000 --> 01:01.000\n3",
        ),
    ],
)
def test_subtitles_are_paired_with_audio_of_same_name(discover_file, tmp_path, file_name, content):
    entries = discover_file(file_name, content).entries
    assert [
        (entry.audio_path.name, entry.offset_seconds, entry.duration_seconds, entry.text) for entry in entries
    ] == [("a.wav", 1, 1.5, "one & 2"), ("a.wav", 60, 1, "3")]
    assert discover_entries([tmp_path / "a.wav"]).entries == entries


def test_invalid_cue_is_reported_by_line(discover_file):
    content = "1\n00:00:03,000 --> 00:00:02,000\nx\n\n2\n00:00:04,000 --> 00:00:05,000\ny\n"
    result = discover_file("a.srt", content)
    assert [entry.text for entry in result.entries] == ["y"]
    assert "line 2" in result.errors[0]
