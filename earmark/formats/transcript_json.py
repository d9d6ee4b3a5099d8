"""The JSON and plain text transcript formats."""

import json

from pydantic import BaseModel, ConfigDict, Field

from earmark.audio.samples import to_seconds
from earmark.formats.document import Document, DocumentOptions
from earmark.transcript import ComputeType, Segment, Transcript

TIME_DECIMALS = 3
CONFIDENCE_DECIMALS = 4


class TimedTextRecord(BaseModel):
    """A word, or the common fields of a segment. Times are seconds from the start of the recording."""

    model_config = ConfigDict(frozen=True, serialize_by_alias=True)

    start: float
    end: float
    text: str
    confidence: float


class SegmentRecord(TimedTextRecord):
    """A segment and its words. "looping" and "overlap" are present only if true, "speaker" if known."""

    words: list[TimedTextRecord]
    has_repetition: bool = Field(
        default=False, serialization_alias="looping", exclude_if=lambda has_repetition: not has_repetition
    )
    speaker: str | None = Field(default=None, exclude_if=lambda speaker: speaker is None)
    has_overlap: bool = Field(
        default=False, serialization_alias="overlap", exclude_if=lambda has_overlap: not has_overlap
    )


class TranscriptRecord(BaseModel):
    """The documented JSON object for one file and one model."""

    model_config = ConfigDict(frozen=True, serialize_by_alias=True)

    file: str
    model: str
    compute_type: ComputeType | None
    text: str
    segments: list[SegmentRecord]


def build_transcript_record(transcript: Transcript, file_name: str, model_name: str) -> TranscriptRecord:
    """Convert `transcript`, which `model_name` produced for `file_name`, to its JSON schema."""
    return TranscriptRecord(
        file=file_name,
        model=model_name,
        compute_type=transcript.compute_type,
        text=transcript.text,
        segments=[_build_segment_record(segment) for segment in transcript.segments],
    )


def write_json(document: Document, options: DocumentOptions) -> bytes:
    """Write `document` as one line of JSON."""
    record = build_transcript_record(document.transcript, document.file_name, document.model_name)
    # A file name that is not UTF-8 contains surrogates, which become JSON escapes.
    return (json.dumps(record.model_dump(), ensure_ascii=False) + "\n").encode(errors="backslashreplace")


def render_lines(transcript: Transcript) -> str:
    """Render `transcript` as plain text, with one line for each non-empty segment, after any speaker."""
    lines = []
    for segment in transcript.segments:
        if text := segment.hypothesis.text:
            lines.append(f"{segment.speaker}: {text}\n" if segment.speaker else f"{text}\n")
    return "".join(lines)


def _build_segment_record(segment: Segment) -> SegmentRecord:
    span, hypothesis = segment
    words = [
        TimedTextRecord(
            start=_to_rounded_seconds(span.start + word.start),
            end=_to_rounded_seconds(span.start + word.end),
            text=word.text,
            confidence=round(word.confidence, CONFIDENCE_DECIMALS),
        )
        for word in hypothesis.words
    ]
    return SegmentRecord(
        start=_to_rounded_seconds(span.start),
        end=_to_rounded_seconds(span.end),
        text=hypothesis.text,
        confidence=round(hypothesis.confidence, CONFIDENCE_DECIMALS),
        words=words,
        has_repetition=hypothesis.has_repetition,
        speaker=segment.speaker,
        has_overlap=segment.has_overlap,
    )


def _to_rounded_seconds(sample_index: int) -> float:
    return round(to_seconds(sample_index), TIME_DECIMALS)
