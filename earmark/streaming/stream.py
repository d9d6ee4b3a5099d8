"""The Python API of live transcription."""

import time
from collections.abc import Iterable, Iterator

import numpy as np

from earmark.audio.samples import Span, Waveform, to_samples
from earmark.decoding.hotwords import Glossary
from earmark.errors import AudioError
from earmark.inference.model import AsrModel
from earmark.languages.registry import normalize_language_code
from earmark.streaming.decoder import StreamDecoder, StreamUpdate
from earmark.streaming.segmenter import StreamSegmenter
from earmark.transcription import create_glossary

INT16_SCALE = 32768
# Provisional results take at most this fraction of real time, so that a live source does not back up.
MAX_PROVISIONAL_LOAD = 0.6


def transcribe_stream(
    chunks: Iterable[np.ndarray],
    model: AsrModel,
    language: str | None = None,
    *,
    glossary: Glossary | Iterable[str] | None = None,
    provisional: bool = True,
) -> Iterator[StreamUpdate]:
    """Yield updates while reading `chunks`: 16 kHz mono arrays of any length, of floats or int16.

    `glossary` lists hotwords. If `provisional` is false, only final updates are computed.
    """
    language = normalize_language_code(language)
    if glossary is not None and not isinstance(glossary, Glossary):
        glossary = create_glossary(glossary, language, model)
    buffer = _AudioBuffer()
    segmenter = StreamSegmenter()
    decoder = StreamDecoder(buffer.read_audio, language)
    decoder.prepare_model(model)
    next_provisional_sample = 0
    for chunk in chunks:
        waveform = convert_to_waveform(chunk)
        buffer.append_audio(waveform, segmenter.retained_start)
        decoder.closed_spans.extend(segmenter.add_audio(waveform))
        while decoder.closed_spans:
            yield from decoder.decode_next(model, glossary, None)
        is_due = provisional and segmenter.sample_count >= next_provisional_sample
        if is_due and decoder.has_work(segmenter.open_span):
            start_time = time.monotonic()
            updates = decoder.decode_next(model, glossary, segmenter.open_span)
            interval_samples = to_samples((time.monotonic() - start_time) / MAX_PROVISIONAL_LOAD)
            next_provisional_sample = segmenter.sample_count + interval_samples
            yield from updates
    decoder.closed_spans.extend(segmenter.finish_stream())
    while decoder.closed_spans:
        yield from decoder.decode_next(model, glossary, None)


def convert_to_waveform(chunk: np.ndarray) -> Waveform:
    """Return the one-dimensional float or int16 array `chunk` as float32, or raise AudioError."""
    samples = np.asarray(chunk)
    if samples.ndim != 1 or not (samples.dtype.kind == "f" or samples.dtype == np.int16):
        raise AudioError(
            "A chunk must be a one-dimensional array of floats or int16, "
            f"not {samples.dtype} of shape {samples.shape}."
        )
    if not np.isfinite(samples).all():
        raise AudioError("A chunk contains NaN or infinite samples.")
    waveform = samples.astype(np.float32)
    return waveform / np.float32(INT16_SCALE) if samples.dtype == np.int16 else waveform


class _AudioBuffer:
    """The most recent samples of a stream."""

    def __init__(self) -> None:
        self._start = 0
        self._samples = np.zeros(0, np.float32)

    def append_audio(self, waveform: Waveform, retained_start: int) -> None:
        """Append `waveform`, and discard the samples before the index `retained_start`."""
        self._samples = np.concatenate([self._samples[retained_start - self._start :], waveform])
        self._start = retained_start

    def read_audio(self, span: Span) -> Waveform:
        return self._samples[span.start - self._start : span.end - self._start].copy()
