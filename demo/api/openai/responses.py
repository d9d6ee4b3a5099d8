"""A transcript in each of OpenAI's response formats, and as stream events."""

import math
import zlib
from collections.abc import Iterator
from string import ascii_uppercase

from starlette.responses import JSONResponse, PlainTextResponse, Response

from annotate.jobs.file_transcription import FileTranscript
from demo.api.openai.parameters import TranscriptionParameters
from earmark.audio.samples import to_seconds
from earmark.formats.display_text import lowercase_continuations
from earmark.formats.registry import render_transcript
from earmark.formats.transcript_json import SegmentRecord, build_transcript_record
from earmark.languages.registry import get_language
from earmark.transcript import Segment, Transcript, format_speaker_label

JsonObject = dict[str, object]

MIN_CONFIDENCE = 1e-4  # keeps the logarithm finite
UNKNOWN_SPEAKER = "unknown"
_LETTERS_BY_SPEAKER: dict[str | None, str] = {
    format_speaker_label(index): letter for index, letter in enumerate(ascii_uppercase)
}


def create_transcript_response(
    transcript: FileTranscript, parameters: TranscriptionParameters, language: str | None
) -> Response:
    """Return `transcript` in the requested format. `language` is a code, or None if it is unknown."""
    response_format = parameters.response_format
    if response_format in ("srt", "vtt"):
        subtitles = render_transcript(transcript, response_format, file_name="", model_name=parameters.model)
        return PlainTextResponse(subtitles)
    segments = _build_segment_records(transcript)
    text = " ".join(segment.text for segment in segments)
    if response_format == "text":
        return PlainTextResponse(f"{text}\n")
    duration = to_seconds(transcript.sample_count)
    body: JsonObject = {"text": text, "usage": {"type": "duration", "seconds": duration}}
    if response_format != "json":
        body |= {"task": "transcribe", "duration": duration}
    if response_format == "diarized_json":
        body["segments"] = [_build_diarized_segment(*item) for item in enumerate(segments)]
    if response_format == "verbose_json":
        body["language"] = get_language(language).name.lower()
        granularities = parameters.timestamp_granularities or ["segment"]
        if "segment" in granularities:
            body["segments"] = [_build_verbose_segment(*item) for item in enumerate(segments)]
        if "word" in granularities:
            body["words"] = [
                {"word": word.text, "start": word.start, "end": word.end}
                for segment in segments
                for word in segment.words
            ]
    return JSONResponse(body)


class StreamEventBuilder:
    """Converts a growing transcript to events, whose deltas concatenate to the final text."""

    def __init__(self, is_diarized: bool) -> None:
        self._is_diarized = is_diarized
        self._deltas: list[str] = []

    def iter_new_events(self, segments: list[Segment]) -> Iterator[JsonObject]:
        """Yield the events of those `segments` that earlier calls did not include."""
        for record in _build_segment_records(Transcript(segments))[len(self._deltas) :]:
            index = len(self._deltas)
            self._deltas.append(f" {record.text}" if index else record.text)
            event: JsonObject = {"type": "transcript.text.delta", "delta": self._deltas[-1]}
            if self._is_diarized:
                segment_event = _build_diarized_segment(index, record)
                yield event | {"segment_id": segment_event["id"]}
                yield segment_event
            else:
                yield event

    def build_done_event(self) -> JsonObject:
        """Return the last event of the stream."""
        return {"type": "transcript.text.done", "text": "".join(self._deltas)}


def _build_segment_records(transcript: Transcript) -> list[SegmentRecord]:
    record = build_transcript_record(lowercase_continuations(transcript), "", "")
    return [segment for segment in record.segments if segment.text]


def _build_diarized_segment(index: int, segment: SegmentRecord) -> JsonObject:
    return {
        "type": "transcript.text.segment",
        "id": f"seg_{index}",
        "start": segment.start,
        "end": segment.end,
        "text": segment.text,
        "speaker": _LETTERS_BY_SPEAKER.get(segment.speaker, segment.speaker or UNKNOWN_SPEAKER),
    }


def _build_verbose_segment(index: int, segment: SegmentRecord) -> JsonObject:
    text_bytes = segment.text.encode()
    return {
        "id": index,
        "start": segment.start,
        "end": segment.end,
        "text": f" {segment.text}" if index else segment.text,  # clients concatenate these
        "avg_logprob": math.log(max(segment.confidence, MIN_CONFIDENCE)),
        "compression_ratio": len(text_bytes) / len(zlib.compress(text_bytes)),
        # The specification requires these fields of Whisper's decoder, which Earmark does not compute.
        "seek": 0,
        "tokens": [],
        "temperature": 0.0,
        "no_speech_prob": 0.0,
    }
