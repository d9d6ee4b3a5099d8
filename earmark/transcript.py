"""Recognition results: words, hypotheses, segments and transcripts."""

from dataclasses import dataclass, replace
from enum import StrEnum
from statistics import fmean
from typing import NamedTuple, Self

from earmark.audio.samples import Span


class ComputeType(StrEnum):
    """The numeric precision of inference. AUTO is a request, resolved before the first result."""

    AUTO = "auto"
    FLOAT32 = "float32"
    BF16 = "bf16"
    FP16 = "fp16"
    INT8 = "int8"


@dataclass(frozen=True)
class Word:
    """A recognized word. `start` and `end` are samples from the start of its clip; `confidence` is 0 to 1."""

    text: str
    start: int
    end: int
    confidence: float


@dataclass(frozen=True)
class Hypothesis:
    """A model's output for one clip."""

    words: tuple[Word, ...] = ()
    has_repetition: bool = False  # the decoder entered a repetition loop and was stopped

    @property
    def text(self) -> str:
        """The words, joined by spaces."""
        return " ".join(word.text for word in self.words)

    @property
    def confidence(self) -> float:
        """The mean word confidence, or 0 if there are no words or there is a repetition loop."""
        if not self.words or self.has_repetition:
            return 0.0
        return fmean(word.confidence for word in self.words)


def concatenate_hypotheses(first: Hypothesis, second: Hypothesis, offset_samples: int) -> Hypothesis:
    """Append `second`, whose clip starts `offset_samples` after the start of the clip of `first`."""
    shifted_words = tuple(
        replace(word, start=word.start + offset_samples, end=word.end + offset_samples)
        for word in second.words
    )
    return Hypothesis(first.words + shifted_words, first.has_repetition or second.has_repetition)


class _SegmentItems(NamedTuple):
    span: Span
    hypothesis: Hypothesis


class Segment(_SegmentItems):
    """A span of a recording and its hypothesis. The public API guarantees that it unpacks into these two.

    The others are therefore attributes but not items. `speaker` is None unless speakers were distinguished.
    """

    speaker: str | None = None
    has_overlap: bool = False  # another speaker is audible too

    def __new__(
        cls, span: Span, hypothesis: Hypothesis, speaker: str | None = None, has_overlap: bool = False
    ) -> Self:
        """Create the pair of `span` and `hypothesis`, labeled with `speaker`."""
        segment = super().__new__(cls, span, hypothesis)
        segment.speaker = speaker
        segment.has_overlap = has_overlap
        return segment


def format_speaker_label(speaker_index: int) -> str:
    """Return the label of the speaker at the zero-based `speaker_index`."""
    return f"Speaker {speaker_index + 1}"


@dataclass(frozen=True)
class Transcript:
    """The segments of one recording, in order of their start. Those of different speakers may overlap."""

    segments: list[Segment]
    warnings: tuple[str, ...] = ()
    compute_type: ComputeType | None = None  # None if unknown, as for text that was stored or reviewed

    @property
    def text(self) -> str:
        """The text of all segments, joined by spaces."""
        return " ".join(hypothesis.text for _, hypothesis in self.segments if hypothesis.text)
