"""Rendering transcripts through the format registry."""

import json
from typing import get_args

import pysubs2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earmark.audio.samples import SAMPLE_RATE, Span
from earmark.datasets.discovery import discover_entries
from earmark.errors import FormatError
from earmark.formats.document import DEFAULT_LINE_LENGTH
from earmark.formats.registry import TranscriptFormatName, render_transcript
from earmark.transcript import ComputeType, Hypothesis, Segment, Transcript, Word

TRANSCRIPT = Transcript(
    [
        Segment(Span(16_000, 32_000), Hypothesis((Word("salom", 800, 8000, 0.5),))),
        Segment(Span(32_000, 40_000), Hypothesis(has_repetition=True)),
    ],
    compute_type=ComputeType.INT8,
)


def render_as(transcript, format_name):
    return render_transcript(transcript, format_name, file_name="a.wav", model_name="model")


@given(
    st.lists(st.sampled_from(["so'z,", "a", "ڕۆژەکانی", "ប្រទេសស៊ុយអែត" * 5, "end."]), min_size=1, max_size=45),
    st.sampled_from(["srt", "vtt"]),
)
def test_subtitles_contain_every_word_within_layout_limits(texts, format_name):
    span = Span(7200 * SAMPLE_RATE, 7215 * SAMPLE_RATE)
    word_samples = span.sample_count // len(texts)
    words = tuple(
        Word(text, index * word_samples, (index + 1) * word_samples, 1) for index, text in enumerate(texts)
    )
    transcript = Transcript([Segment(span, Hypothesis(words))])
    cues = pysubs2.SSAFile.from_string(
        render_as(transcript, format_name).replace("\u202b", "").replace("\u202c", ""), format_=format_name
    )
    assert "".join("".join(cue.plaintext.split()) for cue in cues) == "".join(texts)
    assert (cues[0].start, cues[-1].end) == (7_200_000, 7_215_000)
    for cue in cues:
        lines = cue.plaintext.split("\n")
        assert len(lines) <= 2
        assert max(map(len, lines)) <= DEFAULT_LINE_LENGTH
        assert cue.start < cue.end


def test_json_has_documented_keys_and_compute_type():
    word = {"start": 1.05, "end": 1.5, "text": "salom", "confidence": 0.5}
    assert json.loads(render_as(TRANSCRIPT, "json")) == {
        "file": "a.wav",
        "model": "model",
        "compute_type": "int8",
        "text": "salom",
        "segments": [
            {"start": 1, "end": 2, "text": "salom", "confidence": 0.5, "words": [word]},
            {"start": 2, "end": 2.5, "text": "", "confidence": 0, "words": [], "looping": True},
        ],
    }


def test_empty_segments_are_omitted_from_text_and_subtitles():
    assert render_as(TRANSCRIPT, "txt") == "salom\n"
    assert render_as(TRANSCRIPT, "srt") == "1\n00:00:01,050 --> 00:00:02,000\nsalom\n\n"


def test_unknown_format_error_lists_choices():
    assert get_args(TranscriptFormatName) == ("txt", "json", "srt", "vtt")
    with pytest.raises(FormatError, match=r"'csv'.*txt, json, srt, vtt"):
        render_as(TRANSCRIPT, "csv")


def create_transcript(text):
    words = tuple(Word(word, 0, SAMPLE_RATE, 1) for word in text.split())
    return Transcript([Segment(Span(0, SAMPLE_RATE), Hypothesis(words))])


@pytest.mark.parametrize("format_name", ["srt", "vtt"])
def test_right_to_left_lines_are_embedded(format_name):
    assert "\n\u202bڕۆژ باش!\u202c\n" in render_as(create_transcript("ڕۆژ باش!"), format_name)


@pytest.mark.parametrize("format_name", ["srt", "vtt"])
@pytest.mark.parametrize("text", ["<i>a</i> &amp; b", "00:00:01,000 --> 00:00:02,000"])
def test_markup_in_text_survives_round_trip(tmp_path, format_name, text):
    (tmp_path / "a.wav").touch()
    (tmp_path / f"a.{format_name}").write_text(render_as(create_transcript(text), format_name))
    assert [entry.text for entry in discover_entries([tmp_path]).entries] == [text]


def test_srt_player_shows_tags_and_overrides_as_text():
    content = render_as(create_transcript(r"<b>a</b> {\an8} b\Nc"), "srt")
    (cue,) = pysubs2.SSAFile.from_string(content, format_="srt")
    assert cue.plaintext.replace("\u2060", "") == r"<b>a</b> ｛\an8｝ b\Nc"
