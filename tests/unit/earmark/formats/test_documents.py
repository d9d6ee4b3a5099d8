"""The document writers, each read back by a library that did not write the file."""

import io
import json
import re
import zipfile

import pympi
import pysubs2
import pytest
import webvtt
from docx2python import docx2python
from hypothesis import given
from hypothesis import strategies as st

from earmark.audio.samples import SAMPLE_RATE
from earmark.datasets.discovery import discover_entries
from earmark.errors import FormatError
from earmark.formats.document import Document, DocumentOptions
from earmark.formats.registry import DOCUMENT_FORMAT_NAMES, render_document
from earmark.languages.registry import get_language
from earmark.transcript import Transcript
from tests.support.transcripts import create_segment

MARKUP_SPEAKER = 'Bo "B" <&>'
INTERVIEW = [
    create_segment(1, 3, "Where were you", "Ann"),
    create_segment(3, 4.5, "on Monday?", "Ann"),
    create_segment(4, 6, 'At "home" & <b>out</b>.', MARKUP_SPEAKER),
    create_segment(6, 7, "", "Ann"),
    create_segment(3700, 3701, "ភាសាខ្មែរ", "Ann"),
]
KHMER_WORDS = ["ប្រទេស", "កម្ពុជា", "មាន", "ប្រជាជន", "ច្រើន", "ណាស់", "ហើយ", "ខ្ញុំ", "ចូលចិត្ត", "រៀន", "ភាសា"]


def render_segments(segments, format_name, language="en", name="talk.wav", **options):
    document = Document(Transcript(segments), name, "model", get_language(language), 3800 * SAMPLE_RATE)
    return render_document(document, format_name, DocumentOptions(**options))


def read_docx_paragraphs(content):
    with docx2python(io.BytesIO(content)) as document:
        return document.text.split("\n\n")


def read_subtitle_lines(content):
    cues = pysubs2.SSAFile.from_string(content.decode())
    return [cue.plaintext.split("\n") for cue in cues]


def read_elan_tiers(path):
    elan = pympi.Eaf(str(path))
    return {name: elan.get_annotation_data_for_tier(name) for name in elan.get_tier_names()}


def read_textgrid_tiers(path):
    return {
        tier.name.replace('""', '"'): [
            (round(1000 * start), round(1000 * end), text.replace('""', '"'))  # pympi does not unescape
            for start, end, text in tier.get_intervals()
            if text
        ]
        for tier in pympi.TextGrid(str(path)).get_tiers()
    }


TIER_READERS = {"eaf": read_elan_tiers, "textgrid": read_textgrid_tiers}


@pytest.mark.parametrize("has_timestamps", [False, True])
def test_txt_and_docx_have_paragraphs_by_speaker(has_timestamps):
    expected = [
        "[00:00:01] Ann: Where were you on Monday?",
        f'[00:00:04] {MARKUP_SPEAKER}: At "home" & <b>out</b>.',
        "[01:01:40] Ann: ភាសាខ្មែរ",
    ]
    if not has_timestamps:
        expected = [paragraph.partition("] ")[2] for paragraph in expected]
    text = render_segments(INTERVIEW, "txt", has_timestamps=has_timestamps).decode()
    assert text == "\n\n".join(expected) + "\n"
    content = render_segments(INTERVIEW, "docx", has_timestamps=has_timestamps)
    assert read_docx_paragraphs(content) == ["talk.wav", *expected]


def test_sorani_is_right_to_left_even_if_most_letters_are_latin():
    segments = [create_segment(0, 2, "Microsoft Windows باشە!", "Ann")]
    assert render_segments(segments, "txt", "ckb").decode().startswith("\u200fAnn: ")
    assert read_subtitle_lines(render_segments(segments, "srt", "ckb")) == [
        ["\u202bAnn: Microsoft Windows باشە!\u202c"]
    ]
    body = (
        zipfile.ZipFile(io.BytesIO(render_segments(segments, "docx", "ckb")))
        .read("word/document.xml")
        .decode()
    )
    assert body.count("<w:bidi/>") == 1
    assert re.findall(r"<w:rtl/>.*?<w:t>(.*?)</w:t>", body) == ["باشە!"]


def test_vtt_has_voices_and_times():
    captions = webvtt.from_string(render_segments(INTERVIEW[:2], "vtt").decode())
    assert [(caption.voice, caption.text, caption.start, caption.end) for caption in captions] == [
        ("Ann", "Where were you", "00:00:01.000", "00:00:03.000"),
        ("Ann", "on Monday?", "00:00:03.000", "00:00:04.500"),
    ]


def test_short_last_clause_stays_in_its_cue():
    segments = [create_segment(0, 3, "Can you say that again for me, please?", "Agent")]
    assert len(read_subtitle_lines(render_segments(segments, "srt"))) == 1


def test_json_has_speakers():
    segments = json.loads(render_segments(INTERVIEW, "json"))["segments"]
    assert [segment["speaker"] for segment in segments] == [segment.speaker for segment in INTERVIEW]


@given(
    st.lists(st.sampled_from(["a", "so'z,", "end.", "x" * 70, "ภาษาไทยที่" * 6]), min_size=1, max_size=30),
    st.integers(16, 80),
)
def test_srt_lines_fit_line_length_with_speaker(words, line_length):
    segments = [create_segment(0, 15, " ".join(words), "Speaker 1")]
    cues = read_subtitle_lines(render_segments(segments, "srt", line_length=line_length))
    lines = [line for cue in cues for line in cue]
    assert all(len(cue) <= 2 and cue[0].startswith("Speaker 1:") for cue in cues)
    assert max(map(len, lines)) <= line_length
    assert "".join(lines).replace("Speaker 1:", "").replace(" ", "") == "".join(words)
    assert not any(line[0] in "ี่" for line in lines)  # a combining mark stays with its letter


@pytest.mark.parametrize("line_length", [16, 21, 42])
def test_khmer_lines_break_between_words(line_length):
    text = 2 * ("".join(KHMER_WORDS) + "។")
    content = render_segments([create_segment(0, 12, text)], "vtt", "km", line_length=line_length)
    lines = [line for cue in read_subtitle_lines(content) for line in cue]
    assert "".join(lines) == text
    for line in lines:
        assert re.fullmatch(f"(?:(?:{'|'.join(KHMER_WORDS)})។?)+", line)
        assert len(line) <= line_length


@pytest.mark.parametrize("format_name", TIER_READERS)
def test_each_speaker_has_tier_that_import_reads_again(tmp_path, format_name):
    path = tmp_path / f"talk.{format_name}"
    path.write_bytes(render_segments(INTERVIEW, format_name))
    assert TIER_READERS[format_name](path) == {
        "Ann": [
            (1000, 3000, "Where were you"),
            (3000, 4500, "on Monday?"),
            (3_700_000, 3_701_000, "ភាសាខ្មែរ"),
        ],
        MARKUP_SPEAKER: [(4000, 6000, 'At "home" & <b>out</b>.')],
    }
    (tmp_path / "talk.wav").touch()
    assert [(entry.speaker, entry.text) for entry in discover_entries([tmp_path]).entries] == [
        (segment.speaker, segment.hypothesis.text) for segment in INTERVIEW if segment.hypothesis.text
    ]


@pytest.mark.parametrize("format_name", TIER_READERS)
def test_overlap_of_one_speaker_goes_to_second_tier(tmp_path, format_name):
    path = tmp_path / f"talk.{format_name}"
    segments = [create_segment(0, 2, "a"), create_segment(1, 3, "b"), create_segment(2, 4, "c")]
    path.write_bytes(render_segments(segments, format_name))
    assert TIER_READERS[format_name](path) == {
        "transcription": [(0, 2000, "a"), (2000, 4000, "c")],
        "transcription (2)": [(1000, 3000, "b")],
    }
    path.write_bytes(render_segments([], format_name))
    assert TIER_READERS[format_name](path) == {"transcription": []}


@pytest.mark.parametrize("format_name", DOCUMENT_FORMAT_NAMES)
def test_control_characters_do_not_reach_file(tmp_path, format_name):
    segments = [create_segment(0, 1, "a\x01b \x02 c", "A\n\nB\x00")]
    content = render_segments(segments, format_name, name="\x03" + "n" * 300)
    if format_name == "docx":
        assert read_docx_paragraphs(content)[1] == "A B: a b c"
    else:
        assert not re.search(rb"[\x00-\x08]|A\n", content)


@pytest.mark.parametrize("line_length", [0, 15, 201])
def test_invalid_line_length_is_rejected(line_length):
    with pytest.raises(FormatError, match=f"from 16 to 200 characters, not {line_length}"):
        DocumentOptions(line_length=line_length)
