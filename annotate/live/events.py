"""The messages that a live session sends to its client. docs/live.md describes them."""

from enum import StrEnum

from pydantic import JsonValue

from earmark.audio.samples import to_seconds
from earmark.streaming.decoder import StreamUpdate

type Event = dict[str, JsonValue]


class ModelState(StrEnum):
    """The state of one model of a session."""

    LOADING = "loading"
    CATCHING_UP = "catching_up"  # on the audio that arrived while it was loading
    READY = "ready"
    BEHIND = "behind"
    FAILED = "failed"


def create_text_event(model_name: str, update: StreamUpdate) -> Event:
    """Return the event for `update`, with times in seconds from the start of the stream."""

    def convert_time(offset_samples: int) -> float:
        return round(to_seconds(update.span.start + offset_samples), 3)

    return {
        "type": "final" if update.is_final else "provisional",
        "model": model_name,
        "start": convert_time(0),
        "end": convert_time(update.span.sample_count),
        "text": update.hypothesis.text,
        "words": [
            {
                "text": word.text,
                "start": convert_time(word.start),
                "end": convert_time(word.end),
                "confidence": round(float(word.confidence), 3),
            }
            for word in update.hypothesis.words
        ],
    }


def create_error_event(message: str) -> Event:
    """Return the event for an error that refuses or ends the stream."""
    return {"type": "error", "message": message}
