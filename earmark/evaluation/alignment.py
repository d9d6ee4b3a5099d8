"""Token alignment between a reference and a hypothesis, for diffs and substitution counts."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice

from earmark.errors import EarmarkError
from earmark.evaluation.long_alignment import find_edits
from earmark.evaluation.metrics import Metric
from earmark.languages.registry import Language


@dataclass(frozen=True)
class AlignedToken:
    """A display token of a hypothesis, and its differences from the reference."""

    text: str
    is_error: bool = False  # substituted or inserted
    deleted_text: str = ""  # reference text that the hypothesis omits immediately before this token


def count_substitutions(
    references: Sequence[str], hypotheses: Sequence[str], languages: Sequence[Language]
) -> Counter[tuple[str, str]]:
    """Count each `(reference token, hypothesis token)` substitution over all utterances."""
    counts: Counter[tuple[str, str]] = Counter()
    for reference, hypothesis, language in zip(references, hypotheses, languages, strict=True):
        reference_tokens = language.tokenize_text(reference)
        hypothesis_tokens = language.tokenize_text(hypothesis)
        counts.update(
            (reference_tokens[edit.reference_index], hypothesis_tokens[edit.hypothesis_index])
            for edit in find_edits(reference_tokens, hypothesis_tokens)
            if edit.operation == "replace"
        )
    return counts


def compute_document_error_rates(reference: str, hypothesis: str, language: Language) -> dict[Metric, float]:
    """Return the CER, and the WER if `language` has word spaces, of two texts of any length in linear time.

    For long texts, a rate is an upper bound (see `find_edits`).
    """
    texts = [language.normalize_for_scoring(text) for text in (reference, hypothesis)]
    if not texts[0]:
        raise EarmarkError("The reference contains no words, so the error rate is undefined.")
    tokens: dict[Metric, Sequence[Sequence[str]]] = {}
    if language.has_word_spaces:
        tokens[Metric.WER] = [text.split() for text in texts]
    tokens[Metric.CER] = [language.select_cer_characters(text) for text in texts]
    return {
        metric: len(find_edits(reference_tokens, hypothesis_tokens)) / len(reference_tokens)
        for metric, (reference_tokens, hypothesis_tokens) in tokens.items()
    }


def align_tokens(reference: str, hypotheses: Sequence[str], language: Language) -> list[list[AlignedToken]]:
    """Align consecutive `hypotheses` with one `reference`, and return a row of tokens for each.

    The texts of a row concatenate to exactly its hypothesis.
    """
    display_rows = [language.split_display_tokens(hypothesis) or [""] for hypothesis in hypotheses]
    display_tokens = [token for row in display_rows for token in row]
    end_index = len(display_tokens)

    # One display token normalizes to any number of scoring tokens.
    tokenize_text = cache(language.tokenize_text)
    scoring_tokens = []
    display_indices = []
    for display_index, display_token in enumerate(display_tokens):
        for scoring_token in tokenize_text(display_token):
            scoring_tokens.append(scoring_token)
            display_indices.append(display_index)
    display_indices.append(end_index)  # the position of a deletion after the last token

    reference_tokens = language.tokenize_text(reference)
    separator = " " if language.has_word_spaces else ""
    error_indices: set[int] = set()
    deleted_tokens = defaultdict(list)
    for edit in find_edits(reference_tokens, scoring_tokens):
        display_index = display_indices[edit.hypothesis_index]
        if edit.operation == "delete":
            deleted_tokens[display_index].append(reference_tokens[edit.reference_index])
        else:
            error_indices.add(display_index)
    deleted_texts = {index: separator.join(tokens) for index, tokens in deleted_tokens.items()}

    create_token = cache(AlignedToken)  # a long text repeats its tokens, and sharing them saves allocations
    aligned_tokens = (
        create_token(token, index in error_indices, deleted_texts.get(index, ""))
        for index, token in enumerate(display_tokens)
    )
    rows = [list(islice(aligned_tokens, len(row))) for row in display_rows]
    if rows and end_index in deleted_texts:
        rows[-1].append(AlignedToken("", deleted_text=deleted_texts[end_index]))
    return rows
