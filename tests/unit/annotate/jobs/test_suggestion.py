import pytest

from annotate.jobs.suggestion import suggest_model
from earmark.transcript import Word
from storage.tables import Draft


def create_draft(confidence, has_repetition=False):
    words = [] if confidence is None else [Word("word", 0, 1, confidence)]
    return Draft(words=words, has_repetition=has_repetition)


@pytest.mark.parametrize(
    ("first_drafts", "second_drafts", "expected_model"),
    [
        ([create_draft(0.7)], [create_draft(0.95)], "second"),
        ([create_draft(0.93)], [create_draft(0.95)], None),
        ([create_draft(0.1)], [create_draft(0.4)], None),
        ([create_draft(0.9)], [create_draft(0.99, has_repetition=True)], "first"),
        (2 * [create_draft(0.9)], [create_draft(0.99), create_draft(None)], "first"),
    ],
    ids=["clear", "tie", "neither fits", "repetition loop", "missed speech"],
)
def test_suggestion_needs_a_clearly_most_confident_model(first_drafts, second_drafts, expected_model):
    assert suggest_model({"first": first_drafts, "second": second_drafts}) == expected_model


def test_single_model_is_not_suggested():
    assert suggest_model({"only": [create_draft(0.99)]}) is None
