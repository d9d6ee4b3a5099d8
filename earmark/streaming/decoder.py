"""One model's decoding of a stream: provisional words for open speech, and final words for closed spans."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

from earmark.audio.samples import Span, Waveform, to_samples
from earmark.decoding.hotwords import Glossary
from earmark.inference.model import AsrModel
from earmark.streaming.configs import StreamConfigs, resolve_stream_configs
from earmark.transcript import Hypothesis, Word

MIN_TAIL_SAMPLES = to_samples(1)
MAX_WINDOW_SAMPLES = to_samples(20)  # a span and its predecessors, for a model that decodes windows


class ProvisionalLimits(NamedTuple):
    """A provisional result decodes only the tail of the open span, so that its cost is bounded."""

    min_step_samples: int  # of new audio since the previous result
    max_tail_samples: int


CTC_LIMITS = ProvisionalLimits(to_samples(0.25), to_samples(2.5))
WINDOW_MODEL_LIMITS = ProvisionalLimits(to_samples(0.5), to_samples(4))  # Whisper needs more context


@dataclass(frozen=True)
class StreamUpdate:
    """A result for `span` of the stream. Word times are samples from the start of `span`.

    Each update replaces the previous provisional one. A final update never changes.
    """

    span: Span
    hypothesis: Hypothesis
    is_final: bool


class StreamDecoder:
    """The decoding state of one model. It holds no reference to the model, so a cache can evict that."""

    def __init__(self, read_audio: Callable[[Span], Waveform], language: str | None) -> None:
        """Decode in `language` the samples that `read_audio` returns."""
        self.closed_spans: deque[Span] = deque()  # awaiting their final result
        self._read_audio = read_audio
        self._language = language
        self._configs: StreamConfigs | None = None
        self._limits = CTC_LIMITS
        self._context: list[tuple[Waveform, str]] = []  # the latest spans' audio and final text
        self._provisional_words: list[Word] = []  # in samples from the start of the stream
        self._tail = Span(0, 0)  # of the last provisional result

    def prepare_model(self, model: AsrModel) -> None:
        """Select the stream's configurations, on the first call. Call this before `decode_next`."""
        self._configs = self._configs or resolve_stream_configs(model, self._language)
        if model.window_samples:
            self._limits = WINDOW_MODEL_LIMITS

    def count_lag_samples(self, open_span: Span | None, sample_count: int) -> int:
        """Return how far the first speech that has no result lies before `sample_count`."""
        for span in (*list(self.closed_spans)[:2], open_span):
            if span and span.end > self._tail.end:
                return sample_count - max(span.start, self._tail.end)
        return 0

    def has_work(self, open_span: Span | None) -> bool:
        """Return whether a span has closed, or `open_span` has enough new audio for a provisional result."""
        if self.closed_spans:
            return True
        if open_span is None:
            return False
        return open_span.end - max(self._tail.end, open_span.start) >= self._limits.min_step_samples

    def decode_next(
        self, model: AsrModel, glossary: Glossary | None, open_span: Span | None
    ) -> list[StreamUpdate]:
        """Decode the first closed span, or else `open_span`. Call this only if `has_work` is true."""
        if self.closed_spans:
            return self._finalize_span(model, glossary, self.closed_spans.popleft())
        assert open_span is not None
        self._decode_tail(model, glossary, open_span)
        return [self._create_provisional_update(open_span.start)]

    def _finalize_span(self, model: AsrModel, glossary: Glossary | None, span: Span) -> list[StreamUpdate]:
        assert self._configs is not None
        clip = self._read_audio(span)
        max_context_samples = min(model.window_samples, MAX_WINDOW_SAMPLES) - len(clip)
        while self._context and sum(len(audio) for audio, _ in self._context) > max_context_samples:
            del self._context[0]
        hypothesis = model.transcribe_continuation(
            self._context, clip, self._configs.final, self._language, glossary
        )
        if hypothesis.text and not hypothesis.has_repetition:
            self._context.append((clip, hypothesis.text))
        self._provisional_words = [word for word in self._provisional_words if word.start >= span.end]
        self._tail = Span(max(self._tail.start, span.end), max(self._tail.end, span.end))
        updates = [StreamUpdate(span, hypothesis, is_final=True)]
        if self._provisional_words:
            updates.append(self._create_provisional_update(span.end))
        return updates

    def _decode_tail(self, model: AsrModel, glossary: Glossary | None, open_span: Span) -> None:
        assert self._configs is not None
        max_samples = self._limits.max_tail_samples
        start = max(self._tail.start, open_span.start)
        if open_span.end - start > max_samples:
            start = self._find_tail_start(start, open_span.end - max_samples)
        self._tail = Span(start, open_span.end)
        clip = self._read_audio(self._tail)
        (hypothesis,) = model.transcribe([clip], self._configs.provisional, self._language, glossary)
        earlier_words = [word for word in self._provisional_words if open_span.start <= word.start < start]
        self._provisional_words = earlier_words + _shift_words(hypothesis, start)

    def _find_tail_start(self, current_start: int, preferred_start: int) -> int:
        """Return the middle of the widest gap between words after `preferred_start`, or a close position."""
        max_start = max(current_start, self._tail.end - MIN_TAIL_SAMPLES)
        min_start = min(preferred_start, max_start - MIN_TAIL_SAMPLES)
        gaps = [
            (following.start - word.end, (word.end + following.start) // 2)
            for word, following in pairwise(self._provisional_words)
            if max(min_start, current_start) < word.end <= max_start
        ]
        return max(gaps)[1] if gaps else max(current_start, min(preferred_start, max_start))

    def _create_provisional_update(self, start: int) -> StreamUpdate:
        words = _shift_words(Hypothesis(tuple(self._provisional_words)), -start)
        return StreamUpdate(Span(start, self._tail.end), Hypothesis(tuple(words)), is_final=False)


def _shift_words(hypothesis: Hypothesis, shift_samples: int) -> list[Word]:
    return [
        replace(word, start=word.start + shift_samples, end=word.end + shift_samples)
        for word in hypothesis.words
    ]
