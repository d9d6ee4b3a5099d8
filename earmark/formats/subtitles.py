"""SRT and VTT subtitles: cue layout and rendering."""

import html
import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from earmark.audio.samples import SAMPLE_RATE, Span
from earmark.formats.document import Document, DocumentOptions, convert_to_single_line
from earmark.languages import khmer
from earmark.transcript import Segment, Word

MAX_CUE_LINES = 2
MAX_CUE_SAMPLES = 7 * SAMPLE_RATE
MIN_CUE_SAMPLES = SAMPLE_RATE // 1000  # the resolution of a timestamp
TARGET_CUE_LINES = 1.7
CLAUSE_PUNCTUATION = ".?!,؟،។"
MIN_CLAUSE_BREAK_RATIO = 0.6  # of its target length that a cue must reach before it ends at a clause boundary

RIGHT_TO_LEFT_EMBEDDING = "\u202b"
POP_DIRECTIONAL_FORMATTING = "\u202c"
WORD_JOINER = "\u2060"

# SRT has no escape syntax. An invisible character breaks up tags, entities, ASS escapes and timing arrows.
_SRT_SYNTAX_PATTERN = re.compile(r"<(?=\s*/?\s*\w)|&(?=#?\w+;)|\\|-(?=>)")
_FULLWIDTH_BRACES = str.maketrans("{}", "｛｝")  # libass hides everything between ASCII braces


class _Token(NamedTuple):
    """Text within which no line may break. It ends with a space unless the next token is attached to it."""

    text: str
    start: int  # samples from the start of the recording


class _Cue(NamedTuple):
    span: Span
    lines: list[str]
    speaker: str
    is_right_to_left: bool


def write_srt(document: Document, options: DocumentOptions) -> bytes:
    """Write `document` as SubRip subtitles. A speaker's name starts the cue, and counts toward its line."""
    blocks = []
    for number, cue in enumerate(_list_cues(document, options.line_length, has_speaker_prefix=True), 1):
        text = _SRT_SYNTAX_PATTERN.sub(rf"\g<0>{WORD_JOINER}", "\n".join(cue.lines))
        payload = _mark_direction(text.translate(_FULLWIDTH_BRACES), cue)
        blocks.append(f"{number}\n{_format_timing(cue.span, ',')}\n{payload}\n\n")
    return "".join(blocks).encode()


def write_vtt(document: Document, options: DocumentOptions) -> bytes:
    """Write `document` as WebVTT subtitles, with each speaker in a voice tag."""
    blocks = ["WEBVTT\n\n"]
    for cue in _list_cues(document, options.line_length, has_speaker_prefix=False):
        voice_tag = f"<v {html.escape(cue.speaker, quote=False)}>" if cue.speaker else ""
        payload = _mark_direction(html.escape("\n".join(cue.lines), quote=False), cue)
        blocks.append(f"{_format_timing(cue.span, '.')}\n{voice_tag}{payload}\n\n")
    return "".join(blocks).encode()


def _mark_direction(payload: str, cue: _Cue) -> str:
    """Embed each line of `payload` as right-to-left if `cue` is.

    Players assume left-to-right lines, and would show the final punctuation at the wrong end.
    """
    if not cue.is_right_to_left:
        return payload
    return "\n".join(
        RIGHT_TO_LEFT_EMBEDDING + line + POP_DIRECTIONAL_FORMATTING for line in payload.split("\n")
    )


def _list_cues(document: Document, line_length: int, *, has_speaker_prefix: bool) -> list[_Cue]:
    """List the cues by start time. Each lasts until the next cue of its segment, or the segment's end."""
    cues = []
    for segment in document.transcript.segments:
        speaker = convert_to_single_line(segment.speaker)  # a blank line would end the cue
        prefix = f"{speaker}: " if speaker and has_speaker_prefix else ""
        groups = _group_tokens(segment, prefix, line_length)
        if not groups:
            continue
        is_right_to_left = document.is_right_to_left(segment.hypothesis.text)
        starts = [min(group[0].start, segment.span.end - MIN_CUE_SAMPLES) for group in groups]
        for group, start, end in zip(groups, starts, [*starts[1:], segment.span.end], strict=True):
            lines = _wrap_tokens(group, prefix, line_length)
            cues.append(_Cue(Span(max(0, start), end), lines, speaker, is_right_to_left))
    return sorted(cues, key=lambda cue: cue.span.start)  # the segments of two speakers may overlap


def _group_tokens(segment: Segment, prefix: str, line_length: int) -> list[list[_Token]]:
    """Partition the text of `segment` into cues of about equal length, preferring clause boundaries."""
    start, end = segment.span
    tokens = [token for word in segment.hypothesis.words for token in _split_word(word, start, line_length)]
    if not tokens:
        return []
    character_count = len(segment.hypothesis.text)
    cue_characters = TARGET_CUE_LINES * line_length - min(len(prefix), line_length)
    cue_count = math.ceil(max(character_count / cue_characters, (end - start) / MAX_CUE_SAMPLES))
    target_characters = character_count / cue_count
    remaining_characters = sum(len(token.text) for token in tokens)
    groups = [[tokens[0]]]
    for index, token in enumerate(tokens[1:], start=1):
        cue_tokens = groups[-1]
        remaining_characters -= len(cue_tokens[-1].text)
        # A last cue of a word or two would be on screen too briefly to read.
        should_keep_remainder = (
            remaining_characters < MIN_CLAUSE_BREAK_RATIO * target_characters
            and tokens[-1].start - cue_tokens[0].start <= MAX_CUE_SAMPLES
            and len(_wrap_tokens([*cue_tokens, *tokens[index:]], prefix, line_length)) <= MAX_CUE_LINES
        )
        elapsed_samples = token.start - cue_tokens[0].start
        has_duration = min(elapsed_samples, end - token.start) >= MIN_CUE_SAMPLES
        if has_duration and (
            elapsed_samples > MAX_CUE_SAMPLES
            or len(_wrap_tokens([*cue_tokens, token], prefix, line_length)) > MAX_CUE_LINES
            or (_has_target_length(cue_tokens, target_characters) and not should_keep_remainder)
        ):
            groups.append([token])
        else:
            cue_tokens.append(token)
    return groups


def _has_target_length(tokens: Sequence[_Token], target_characters: float) -> bool:
    text = "".join(token.text for token in tokens).rstrip()
    if text[-1] in CLAUSE_PUNCTUATION:
        return len(text) > MIN_CLAUSE_BREAK_RATIO * target_characters
    return len(text) >= target_characters


def _wrap_tokens(tokens: Sequence[_Token], prefix: str, line_length: int) -> list[str]:
    lines = [prefix]
    for token in tokens:
        if lines[-1] and len(lines[-1] + token.text.rstrip()) > line_length:
            lines.append("")
        lines[-1] += token.text
    return [line.rstrip() for line in lines]


def _split_word(word: Word, segment_start: int, line_length: int) -> Iterator[_Token]:
    """Split `word`, which in Khmer is a whole phrase, wherever a line may break, interpolating its times."""
    text = convert_to_single_line(word.text)
    character_offset = 0
    for part in _split_at_line_breaks(text, line_length):
        start = segment_start + word.start + (word.end - word.start) * character_offset // len(text)
        character_offset += len(part)
        yield _Token(f"{part} " if character_offset == len(text) else part, start)


def _split_at_line_breaks(text: str, line_length: int) -> Iterator[str]:
    """Split `text` between words, and a word that exceeds `line_length` between its syllables."""
    for word in khmer.split_words(text):
        part = ""
        for cluster in khmer.split_clusters(word):
            if part and len(part + cluster) > line_length:
                yield part
                part = ""
            part += cluster
        if part:
            yield part


def _format_timing(span: Span, decimal_separator: str) -> str:
    return " --> ".join(_format_cue_timestamp(sample_index, decimal_separator) for sample_index in span)


def _format_cue_timestamp(sample_index: int, decimal_separator: str) -> str:
    total_seconds, milliseconds = divmod(sample_index * 1000 // SAMPLE_RATE, 1000)
    total_minutes, seconds = divmod(total_seconds, 60)
    hours, minutes = divmod(total_minutes, 60)
    return f"{hours:02}:{minutes:02}:{seconds:02}{decimal_separator}{milliseconds:03}"
