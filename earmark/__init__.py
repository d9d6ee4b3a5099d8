"""Earmark's speech recognition library."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from earmark.errors import EarmarkError

if TYPE_CHECKING:
    from earmark.inference.model import load_model
    from earmark.streaming.stream import transcribe_stream
    from earmark.transcript import Transcript
    from earmark.transcription import transcribe

__all__ = ["EarmarkError", "Transcript", "load_model", "transcribe", "transcribe_stream"]

_LAZY_EXPORT_MODULES = {
    "Transcript": "earmark.transcript",
    "load_model": "earmark.inference.model",
    "transcribe": "earmark.transcription",
    "transcribe_stream": "earmark.streaming.stream",
}


def __getattr__(name: str) -> Any:
    """Import the public attribute `name` on first use, so that `earmark --help` starts quickly."""
    if name not in _LAZY_EXPORT_MODULES:
        raise AttributeError(f"module 'earmark' has no attribute {name!r}")
    return getattr(import_module(_LAZY_EXPORT_MODULES[name]), name)
