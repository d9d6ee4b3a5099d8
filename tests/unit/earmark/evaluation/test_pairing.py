import pytest

from earmark.errors import EarmarkError
from earmark.evaluation.metrics import score_files
from earmark.languages.registry import get_language


@pytest.fixture
def compute_wer(tmp_path):
    def score_texts(reference, hypothesis, **options):
        (tmp_path / "ref").write_text(reference, encoding="utf-8")
        (tmp_path / "hyp").write_text(hypothesis, encoding="utf-8")
        return score_files(tmp_path / "ref", tmp_path / "hyp", get_language("en"), **options).wer

    return score_texts


@pytest.mark.parametrize(
    "template",
    [
        "utt_000{0} {1}",
        "1272-128104-000{0}\t{1}",
        "BAC009S000{0} {1}",
        "00{0} {1}",
        "{0} {1}",
        "{1} (s1_{0})",
    ],
)
def test_lines_are_paired_by_id_in_any_order(compute_wer, template):
    reference = "\n".join([template.format(1, "a b c"), template.format(2, "d e")])
    hypothesis = "\n\n".join([template.format(2, "x e"), template.format(1, "a b c")])
    assert compute_wer(reference, hypothesis) == 1 / 5


def test_single_line_id_is_not_a_word(compute_wer):
    assert compute_wer("utt1 a b", "utt1 a x") == 1 / 2


def test_missing_and_empty_hypotheses_are_deletions(compute_wer):
    messages = []
    assert compute_wer("u1 a\nu2 b\nu3 c d", "u3 c d\nu1", on_message=messages.append) == 2 / 4
    assert "lacks 1 of 3 IDs, such as u2" in messages[-1]


@pytest.mark.parametrize(
    ("reference", "hypothesis", "cause"),
    [
        ("u1 a\nu2 b", "u1 a\nu2 b\nu3 c", "hyp line 3: no reference has the ID u3"),
        ("u1 a\nu2 b\nu1 c", "u1 a\nu2 b", "ref line 3: the ID u1 is also on line 1"),
        ("u1 a\nu2 b", "a\nb", "no reference has the ID a"),
        ("a b\nc d", "u1 a b\nu2 c d", "no reference has the ID u1"),
    ],
)
def test_inconsistent_ids_are_refused(compute_wer, reference, hypothesis, cause):
    with pytest.raises(EarmarkError, match=cause):
        compute_wer(reference, hypothesis)


@pytest.mark.parametrize(
    ("reference", "hypothesis"),
    [
        ("5 men\n6 women", "7 men\n6 women"),
        ("ma55 ta33\nni21 ko55", "ma55 ta33\nni21 ko33"),
        ("one a\ntwo b", "one a\ntwo c"),
        ("21st of May 2020", "21st of June 2020"),
    ],
)
def test_first_words_are_not_ids(compute_wer, reference, hypothesis):
    assert compute_wer(reference, hypothesis) == 1 / 4


def test_has_ids_overrides_detection(compute_wer):
    assert compute_wer("one a\ntwo b", "two c\none a", has_ids=True) == 1 / 2
    assert compute_wer("u1 a\nu2 b", "u1 a\nu2 c", has_ids=False) == 1 / 4
