import random
from itertools import pairwise

from earmark.alignment.word_times import transfer_word_times
from earmark.audio.samples import Span
from earmark.transcript import Word

SPAN = Span(0, 100_000)
DRAFT = [
    Word("the", 20_000, 22_000, 0.9),
    Word("whether", 23_000, 30_000, 0.4),
    Word("to", 50_000, 52_000, 0.8),
    Word("day", 52_000, 58_000, 0.7),
]


def get_times(text, source_words=DRAFT):
    return {word.text: (word.start, word.end) for word in transfer_word_times(text, source_words, SPAN)}


def test_unchanged_text_keeps_times_and_confidence():
    assert transfer_word_times("the whether to day", DRAFT, SPAN) == DRAFT


def test_changed_words_take_times_of_replaced_words():
    assert get_times("The weather, today.") == {
        "The": (20_000, 22_000),
        "weather,": (23_000, 30_000),
        "today.": (50_000, 58_000),
    }


def test_inserted_words_fill_gap_or_adjoin_edge_word():
    times = get_times("so the whether changes to day")
    assert times["changes"] == (30_000, 50_000)
    assert 15_000 < times["so"][0] < times["so"][1] == 20_000


def test_word_inserted_between_contiguous_words_has_duration():
    start, end = get_times("the whether to the day")["the"]
    assert 50_000 < start < 52_000 < end < 58_000


def test_unspaced_text_is_timed_by_its_characters():
    draft = [Word("ប្រទេសស៊ុយអែត", 0, 13_000, 0.9), Word("បានត្រួតត្រា", 40_000, 52_000, 0.9)]
    times = get_times("ប្រទេស ស៊ុយអែតបានត្រួតត្រា", draft)
    assert list(times.values()) == [(0, 6_000), (6_000, 52_000)]


def test_any_edit_gives_ordered_words_within_span():
    generator = random.Random(0)
    for _ in range(500):
        texts = generator.choices(
            ["the", "whether", "to", "day", "today", "-", "x"], k=generator.randrange(8)
        )
        words = transfer_word_times(" ".join(texts), DRAFT[: generator.randrange(5)], Span(21_000, 55_000))
        assert [word.text for word in words] == texts
        bounds = [21_000, *(bound for word in words for bound in (word.start, word.end)), 55_000]
        assert all(first <= second for first, second in pairwise(bounds))
