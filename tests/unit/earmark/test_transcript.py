"""Recognition result types."""

from earmark.audio.samples import Span
from earmark.transcript import Hypothesis, Segment, Transcript, Word, concatenate_hypotheses


def test_segment_unpacks_into_span_and_hypothesis():
    transcript = Transcript([Segment(Span(10, 90), Hypothesis((Word("a", 0, 5, 0.5), Word("b", 5, 9, 1))))])
    assert [(span.start, draft.text, draft.confidence) for span, draft in transcript.segments] == [
        (10, "a b", 0.75)
    ]


def test_concatenate_hypotheses_shifts_words_and_keeps_repetition_flag():
    first = Hypothesis((Word("a", 0, 5, 1),))
    second = Hypothesis((Word("b", 2, 7, 1),), has_repetition=True)
    combined = concatenate_hypotheses(first, second, offset_samples=100)
    assert combined == Hypothesis((Word("a", 0, 5, 1), Word("b", 102, 107, 1)), has_repetition=True)
    assert combined.confidence == 0
