from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from earmark.checkpoints.catalog import ModelSpec
from earmark.datasets.loading import DatasetSplits
from earmark.evaluation.evaluator import Evaluation
from earmark.evaluation.metrics import Metric
from earmark.formats.manifest import ManifestEntry
from earmark.languages.registry import get_language
from finetune.dataset import Utterance
from finetune.punctuation import Formatting, restore_formatting, transfer_formatting
from finetune.reporting.report import TrainingProvenance, build_report

BOTH = Formatting(punctuation=True, capitalization=True)


@pytest.mark.parametrize(
    ("reference", "hypothesis", "expected"),
    [
        ("ha", "ha.", "ha."),
        ("ha", "h.a", "ha"),
        ("ha!", "ha.", "ha!"),
        ("WELL I SAW LONDON", "Well, I saw London.", "Well, I saw London."),
        ("go home then rest", "No home. Ten rest?", "Go home. Then rest?"),
        ("one two three", "One.", "One two three."),
        ("one", "One, two.", "One."),
        ("iPhone sales", "Iphone sails.", "iPhone sales."),
        ("one", "", "one"),
    ],
)
def test_formatting_is_transferred_to_aligned_words(reference, hypothesis, expected):
    assert transfer_formatting(reference, hypothesis, BOTH) == expected


texts = st.lists(st.sampled_from(["a", "B", "ab.", "Ab,", "it's", "ÉTÉ?", "...", "3"]), max_size=6).map(
    " ".join
)


@given(texts, texts)
def test_transfer_never_changes_scored_words(reference, hypothesis):
    normalize = get_language("en").normalize_for_scoring
    assert normalize(transfer_formatting(reference, hypothesis, BOTH)) == normalize(reference)


@pytest.mark.parametrize(
    ("reference", "hypothesis", "expected"),
    [("one two", "One, two.", "One, two."), ("One two.", "One, two.", None), ("ewálá étsε", "A wall.", None)],
)
def test_formatting_is_restored_only_if_missing_and_model_knows_language(reference, hypothesis, expected):
    utterance = Utterance(ManifestEntry(Path("a.wav"), "line 1", reference, language="en"), 1, frozenset())
    restored = restore_formatting([utterance], lambda utterances: [hypothesis] * len(utterances))
    assert (restored and restored[0].entry.text) == expected


def test_report_warns_of_lost_punctuation():
    entries = [ManifestEntry(Path("a.wav"), "line 1", "one", language="en")]
    evaluations = tuple(Evaluation(entries, [text], [1], 1) for text in ("One.", "one"))
    provenance = TrainingProvenance(
        ModelSpec("base", "a/b"), Path(), DatasetSplits(entries, [], [], None), Metric.WER, set(), {}
    )
    assert "lost punctuation" in build_report(provenance, evaluations, set()).warnings[-1]
