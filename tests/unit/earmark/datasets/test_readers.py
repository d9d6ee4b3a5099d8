"""Corpus layouts, subtitles, tiers, archives and Hub datasets, each read correctly or refused by name."""

import datetime
import json
import zipfile
from pathlib import Path

import openpyxl
import pyarrow.parquet
import pytest
from praatio import textgrid

from earmark.datasets.discovery import discover_entries
from earmark.datasets.references import open_reference_dataset
from earmark.errors import FormatError
from tests.support.mocks.fake_hub import FakeHub, redirect_hub


@pytest.fixture
def discover(tmp_path):
    """A function that writes a directory of files, and runs discovery on it."""

    def write_and_discover(files, **options):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return discover_entries([tmp_path], **options)

    return write_and_discover


def list_texts(result):
    return [(entry.audio_path.name, entry.text) for entry in result.entries]


def list_segments(result):
    return [
        (entry.offset_seconds, entry.duration_seconds, entry.speaker, entry.text) for entry in result.entries
    ]


@pytest.mark.parametrize(
    ("name", "content", "audio_name"),
    [
        ("line_index.tsv", "a1\t\tbir ikki\n", "wavs/a1.wav"),
        ("line_index.tsv", "a1\t\tbir ikki\t\n", "wavs/a1.wav"),
        ("utt_spk_text.tsv", "a1\ts1\tbir ikki\n", "data/a/a1.wav"),
        ("metadata.csv", "a1|bir ikki|other\n", "wavs/a1.wav"),
        ("dev.tsv", "7\ta1.wav\tbir ikki\tother\tb i r\t160\tMALE\n", "audio/dev/a1.wav"),
        ("1-2.trans.txt", "a1 bir ikki\n", "a1.wav"),
        ("a1.txt", "bir\nikki\n", "a1.wav"),
        ("list.txt", "path\tsentence\r\na1.wav\tbir ikki\r\n".encode("utf-16"), "a1.wav"),
        ("data.jsonl", '{"id": "a1", "text": "bir ikki"}', "a1.wav"),
        ("data.csv", "file_name,text,sentence\na1.wav,,bir ikki\n", "a1.wav"),
    ],
)
def test_corpus_layout_pairs_text_with_audio(discover, name, content, audio_name):
    result = discover({name: content, audio_name: ""})
    assert (list_texts(result), result.errors) == ([("a1.wav", "bir ikki")], [])


@pytest.mark.parametrize("header", ["file_name,text,matn", "fayl,izoh,matn"])
def test_unknown_text_column_is_refused_until_chosen(discover, header):
    files = {"m.csv": f"{header}\na.wav,,bir\nb.wav,,ikki\n", "a.wav": "", "b.wav": ""}
    result = discover(files)
    assert result.entries == []
    assert "--text-column" in result.errors[0]
    assert (result.previews[0].selected, result.previews[0].rows[0]) == ((), ("a.wav", "", "bir"))
    assert list_texts(discover(files, text_column="Matn")) == [("a.wav", "bir"), ("b.wav", "ikki")]
    assert list_texts(discover(files, text_column="none")) == [("a.wav", None), ("b.wav", None)]


@pytest.mark.parametrize(
    ("line", "expected_message"),
    [
        ("[" * 900_000, "JSON"),
        ("x" * 1_000_001, "limit for a line"),
        ('{"path": "a.wav", "offset": 1e308}', "offset must be"),
        ('{"path": "a.wav", "start": 2, "end": 1}', "not after its start"),
        ('{"path": "a.wav", "text": "???? ???, 12"}', "question marks"),
        (json.dumps({"path": "a.wav", "text": "x" * 100_001}), "the limit is 100,000"),
    ],
    ids=range(6),
)
def test_invalid_row_fails_alone(discover, line, expected_message):
    result = discover({"m.jsonl": f'{line}\n{{"path": "a.wav", "text": "Ha??? [???]"}}\n', "a.wav": ""})
    assert list_texts(result) == [("a.wav", "Ha??? [???]")]
    assert "line 1: " in result.errors[0]
    assert expected_message in result.errors[0]


def test_nemo_paths_resolve_only_outside_uploads(discover, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    discover({"m/m.json": '{"path": "~/x/a.wav"}\n{"path": "x/b.wav"}', "x/a.wav": "", "x/b.wav": ""})
    assert len(discover_entries([Path("m/m.json")]).entries) == 2
    assert discover_entries([Path("m/m.json")], allowed_root=tmp_path / "m").entries == []


def test_workbook_with_title_and_clock_times(discover, tmp_path):
    workbook = openpyxl.Workbook()
    for row in (
        ["Title"],
        ["File", "Start (s)", "End", "Text"],
        ["a.wav", datetime.time(0, 1, 2), "1:03,5", 12],
    ):
        workbook.active.append(row)
    workbook.active.append(["a.wav", 70, None, "no end"])
    workbook.save(tmp_path / "m.xlsx")
    result = discover({"a.wav": ""})
    assert list_segments(result) == [(62, 1.5, None, "12")]
    assert "row 4: it has a start but no end" in result.errors[0]


def test_common_voice_reported_and_unlisted_clips_are_skipped(discover):
    result = discover(
        {
            "ss-corpus-ruc.tsv": "audio_file\ttranscription\tlanguage\na.mp3\tx\tRuuli\nb.mp3\ty\tRuuli\n",
            "ss-reported-audios-ruc.tsv": "audio_file\treason\nb.mp3\toffensive\n",
            "clip_durations.tsv": "clip\tduration[ms]\nc.mp3\t1000\n",
            **{f"audios/{name}.mp3": "" for name in "abc"},
        }
    )
    assert [(entry.text, entry.language) for entry in result.entries] == [("x", "ruc")]
    assert "b.mp3 was reported for offensive" in " ".join(result.warnings)


def test_kaldi_command_is_reported_and_not_run(discover, tmp_path):
    result = discover(
        {
            "wav.scp": f"r1 flac -c -d -s a.flac |\nr2 touch {tmp_path}/ran |\n",
            "segments": "u1 r1 1 2.5\nu2 r2 0 1\n",
            "text": "u1 bir\nu2 ikki\nu3 uch\n",
            "utt2spk": "u1 s1\n",
            "a.flac": "",
        }
    )
    assert list_segments(result) == [(1, 1.5, "s1", "bir")]
    assert "never run" in result.errors[0]
    assert "u3 is not in segments" in result.errors[1]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("cues", "expected_segments"),
    [
        (
            [(1, 2, " \na"), (2, 2.01, "a\n "), (2.01, 3, "a\nb")],
            [(1, 1, None, "a"), (2.01, 0.99, None, "b")],
        ),
        (
            [(1, 2, "[S1]: <u>a</u> b"), (2, 3, "[S1]: a b"), (3, 4, "[S1]: a <u>b</u>")],
            [(1, 3, "S1", "a b")],
        ),
        ([(1, 2, "a"), (2, 3, "a b"), (3, 4, "a b c")], [(1, 3, None, "a b c")]),
        ([(1, 2, "no"), (2, 3, "no")], [(1, 1, None, "no"), (2, 1, None, "no")]),
        ([(1, 2, "Ali Vali: a"), (2, 3, "Nodira: b")], [(1, 1, "Ali Vali", "a"), (2, 1, "Nodira", "b")]),
        ([(1, 2, "Dedi: a"), (2, 3, "♪ [Music]")], [(1, 1, None, "Dedi: a")]),
        ([(1, 5, "a"), (2, 3, "b")], [(1, 4, None, "a b")]),
        ([(1, 2.2, "a"), (2, 3, "b")], [(1, 1, None, "a"), (2, 1, None, "b")]),
    ],
)
def test_subtitle_styles_give_each_line_once(discover, cues, expected_segments):
    content = "".join(f"00:{start:06.3f} --> 00:{end:06.3f}\n{text}\n\n" for start, end, text in cues)
    result = discover({"a.vtt": f"WEBVTT\n\n{content}", "a.wav": ""})
    assert (list_segments(result), result.errors) == (expected_segments, [])


def test_elan_reads_transcription_of_linked_media_without_translation(discover):
    content = """<ANNOTATION_DOCUMENT>
        <HEADER><MEDIA_DESCRIPTOR MEDIA_URL="file:///C:/old/my%20talk.wav" TIME_ORIGIN="500"/></HEADER>
        <TIME_ORDER><TIME_SLOT TIME_SLOT_ID="t1" TIME_VALUE="1000"/>
        <TIME_SLOT TIME_SLOT_ID="t2" TIME_VALUE="2000"/>
        </TIME_ORDER><TIER TIER_ID="ref@A"><ANNOTATION>
        <ALIGNABLE_ANNOTATION ANNOTATION_ID="a" TIME_SLOT_REF1="t1" TIME_SLOT_REF2="t2">
        <ANNOTATION_VALUE>001</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION></TIER>"""
    for name, text in (("ft@A", "one"), ("tx@A", "bir")):
        content += f"""<TIER TIER_ID="{name}" PARENT_REF="ref@A"><ANNOTATION>
            <REF_ANNOTATION ANNOTATION_ID="{name}" ANNOTATION_REF="a">
            <ANNOTATION_VALUE>{text}</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION></TIER>"""
    result = discover({"x.eaf": content + "</ANNOTATION_DOCUMENT>", "my talk.wav": ""})
    assert list_segments(result) == [(1.5, 1, "A", "bir")]
    assert "skipped ref@A, ft@A" in result.warnings[0]


@pytest.mark.parametrize("file_format", ["long_textgrid", "short_textgrid"])
def test_textgrid_with_parallel_tiers_needs_choice(discover, tmp_path, file_format):
    grid = textgrid.Textgrid()
    for name, interval in {"Ali": (1, 2, "bir"), "English": (1, 2, "one"), "Vali": (3, 4, "ikki")}.items():
        grid.addTier(textgrid.IntervalTier(name, [interval], 0, 5))
    grid.save(str(tmp_path / "a.TextGrid"), file_format, includeBlankSpaces=True)
    assert "may be a translation" in discover({"a.wav": ""}).errors[0]
    result = discover({}, tiers=["Ali", "Vali"])
    assert (list_segments(result), result.errors) == ([(1, 1, "Ali", "bir"), (3, 1, "Vali", "ikki")], [])


def test_unsupported_transcript_is_error_by_name(discover):
    assert ".odt file, which is not supported" in discover({"a.wav": "", "a.odt": ""}).errors[0]


@pytest.mark.parametrize("encoding", ["utf-8", "cp866"])
def test_zip_with_unflagged_names_backslashes_and_nested_zip(tmp_path, encoding):
    path = tmp_path / "a.zip"
    raw_name = "салом".encode(encoding)
    placeholder = "Q" * len(raw_name)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("set\\m.csv", "path,text\nсалом.wav,bir\n")
        for name in (f"set\\{placeholder}.wav", "inner.zip", "../outside.wav"):
            archive.writestr(name, "")
    path.write_bytes(path.read_bytes().replace(placeholder.encode(), raw_name))
    result = discover_entries([path], extraction_directory=tmp_path / "out")
    assert list_texts(result) == [("салом.wav", "bir")]
    assert result.errors[0].startswith(f"{path}/inner.zip is a nested zip")
    assert not list(tmp_path.rglob("outside.wav"))


@pytest.mark.parametrize(
    "limit", ["formats.binary_tables.MAX_EXPANDED_BYTES", "datasets.archives.MAX_MEMBER_COUNT"]
)
def test_zip_beyond_limit_is_not_extracted(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(f"earmark.{limit}", 1)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.wav", "data")
        archive.writestr("b.wav", "data")
    result = discover_entries([tmp_path / "a.zip"], extraction_directory=tmp_path / "out")
    assert "the limit" in result.errors[0]
    assert not list(tmp_path.rglob("*.wav"))


def test_hub_dataset_gives_test_split_without_fetching_code(tmp_path, monkeypatch):
    hub = FakeHub()
    redirect_hub(hub, monkeypatch, tmp_path / "cache")
    files = hub.repositories["team/speech"] = {"speech.py": Path(__file__)}
    for split in ("train", "test"):
        files[f"data/{split}-00000-of-00001.parquet"] = path = tmp_path / split
        row = {"audio": {"bytes": split.encode(), "path": "../a.wav"}, "sentence": split}
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row]), path)
    try:
        with open_reference_dataset(Path("team/speech")) as entries:
            assert [(entry.audio_path.read_bytes(), entry.text) for entry in entries] == [(b"test", "test")]
        assert hub.served_files == ["data/test-00000-of-00001.parquet"]
        result = discover_entries([Path("team/speech")], extraction_directory=tmp_path / "out")
        assert [entry.split for entry in result.entries] == ["test", "train"]
        with pytest.raises(FormatError, match="does not exist"), open_reference_dataset(Path("team/missing")):
            pass
    finally:
        hub.shutdown()
