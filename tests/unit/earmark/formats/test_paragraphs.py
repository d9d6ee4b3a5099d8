import pytest

from earmark.audio.samples import Span, to_samples
from earmark.formats.paragraphs import ParagraphItem, group_paragraphs


def create_items(texts, pause_seconds=0, speakers=None):
    starts = [to_samples(index * (1 + pause_seconds)) for index in range(len(texts))]
    return [
        ParagraphItem(Span(start, start + to_samples(1)), text, speaker)
        for start, text, speaker in zip(starts, texts, speakers or [None] * len(texts), strict=True)
    ]


@pytest.mark.parametrize(
    ("items", "expected_sizes"),
    [
        ([], []),
        (create_items("abcd", speakers="AABA"), [2, 1, 1]),
        (
            create_items(["One.", "two", "three؟", "four។", "“five!”", "six"], pause_seconds=3),
            [1, 2, 1, 1, 1],
        ),
        (create_items("ab", pause_seconds=6), [1, 1]),
        (create_items(["x" * 300, "x" * 300, "end.", "next"]), [3, 1]),
        (create_items(["x" * 400] * 7), [3, 3, 1]),
        (create_items([""] * 150), [121, 29]),
    ],
    ids=["empty", "speaker", "pause", "long pause", "length", "no punctuation", "no text"],
)
def test_paragraph_boundaries(items, expected_sizes):
    paragraphs = group_paragraphs(items)
    assert [len(paragraph) for paragraph in paragraphs] == expected_sizes
    assert [index for paragraph in paragraphs for index in paragraph] == list(range(len(items)))
