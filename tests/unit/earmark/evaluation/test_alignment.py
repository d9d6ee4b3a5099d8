import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import Levenshtein

from earmark.evaluation import long_alignment
from earmark.evaluation.alignment import align_tokens, compute_document_error_rates
from earmark.evaluation.long_alignment import find_edits
from earmark.languages.registry import get_language


def create_word_pair(word_count):
    """Return a reference, and a hypothesis with substitutions, deletions and insertions."""
    generator = random.Random(0)
    reference = [f"w{generator.randrange(2000)}" for _ in range(word_count)]
    variants = (generator.choices([[word], ["x"], [], [word, "y"]], [16, 2, 1, 1])[0] for word in reference)
    return reference, [word for variant in variants for word in variant]


@given(st.text("abc", max_size=80), st.text("abc", max_size=80))
def test_windowed_edits_turn_reference_into_hypothesis(reference, hypothesis):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(long_alignment, "WINDOW_TOKENS", 8)
        patch.setattr(long_alignment, "ANCHOR_CHARACTERS", 3)
        patch.setattr(long_alignment, "ANCHOR_STRIDE_TOKENS", 4)
        edits = find_edits(reference, hypothesis)
    characters = list(reference)
    for operation, reference_index, hypothesis_index in reversed(edits):
        end_index = reference_index if operation == "insert" else reference_index + 1
        characters[reference_index:end_index] = "" if operation == "delete" else hypothesis[hypothesis_index]
    assert "".join(characters) == hypothesis


@pytest.mark.parametrize("case", ["similar", "omitted_passage", "repeated_text", "unrelated"])
def test_long_alignment_is_within_one_percent_of_optimal(case):
    reference, hypothesis = create_word_pair(12_000)
    if case == "omitted_passage":
        del hypothesis[2000:6000]
    elif case == "repeated_text":
        reference, hypothesis = (words * 20 for words in create_word_pair(500))
    elif case == "unrelated":
        hypothesis.reverse()
    distance = Levenshtein.distance(reference, hypothesis)
    assert distance <= len(find_edits(reference, hypothesis)) <= 1.01 * distance


def test_alignment_work_grows_linearly(monkeypatch):
    compute_editops = Levenshtein.editops
    cell_counts = []

    def count_cells(reference, hypothesis):
        cell_counts[-1] += len(reference) * len(hypothesis)
        return compute_editops(reference, hypothesis)

    monkeypatch.setattr(Levenshtein, "editops", count_cells)
    for word_count in (8000, 80_000):
        cell_counts.append(0)
        find_edits(*create_word_pair(word_count))
    assert 5 < cell_counts[1] / cell_counts[0] <= 12


@pytest.mark.parametrize("code", ["en", "km", "th"])
def test_identical_texts_have_no_highlights(code):
    text = "ក 1,5 [door slams] 50 % it's -3 ที่"
    (row,) = align_tokens(text, [text], get_language(code))
    assert [token for token in row if token.is_error or token.deleted_text] == []


def test_document_error_rates_follow_the_language():
    assert compute_document_error_rates("ab cd", "ab ce", get_language("en")) == {"wer": 0.5, "cer": 0.2}
    assert compute_document_error_rates("你好 世界", "你好世间", get_language("zh")) == {"cer": 0.25}
