"""Extending a CTC vocabulary with the characters of the corrections."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import torch
from anyascii import anyascii
from torch import nn

from earmark.languages.normalization import NUMBER_MARK_PATTERN
from finetune.dataset import Utterance

# A rarer character is taken for a typo.
MIN_CHARACTER_ROWS = 3
MIN_CHARACTER_ROW_FRACTION = 0.001
NEW_HEAD_TEXT_FRACTION = 0.25  # a head counts as new if more of the text is in added characters
# Both biases keep a new class from changing the greedy output before it has been trained.
NEW_CLASS_BIAS = -8.0
SIMILAR_CLASS_BIAS_OFFSET = -1.0


class VocabularyExtension(NamedTuple):
    """The characters to add, and their fraction of the text."""

    characters: list[str]
    text_fraction: float


def find_new_characters(utterances: Sequence[Utterance], vocabulary: Collection[str]) -> VocabularyExtension:
    """Find the letters that `utterances` use and `vocabulary` lacks. Numerals are never added."""
    known = set(vocabulary)
    labels = []
    row_counts: Counter[str] = Counter()
    for utterance in utterances:
        language = utterance.entry.language_rules
        label = language.normalize_for_training(utterance.entry.text or "", known)
        labels.append(label)
        if any(map(language.is_numeral, set(label) - known)):
            # The row cannot be used, so the comma of its "1,5" must not become a class.
            label = NUMBER_MARK_PATTERN.sub("", label)
        row_counts.update(character for character in set(label) - known if not language.is_numeral(character))
    min_rows = max(min(MIN_CHARACTER_ROWS, len(labels)), MIN_CHARACTER_ROW_FRACTION * len(labels))
    characters = sorted(character for character, count in row_counts.items() if count >= min_rows)
    text = "".join(labels)
    return VocabularyExtension(characters, sum(map(text.count, characters)) / max(1, len(text)))


def find_similar_class(character: str, vocabulary: Sequence[str]) -> int | None:
    """Find the class of the first letter of the transliteration of `character`: "a" for "á", "o" for "ω"."""
    letter = anyascii(character)[:1]
    if letter.isalpha():
        for candidate in (letter, letter.swapcase()):
            if candidate in vocabulary:
                return vocabulary.index(candidate)
    return None


def insert_classes(head: Any, index: int, source_classes: Sequence[int | None]) -> None:
    """Insert classes at `index` of `head`, each a copy of its source class or zero."""
    weight, bias = head.weight.detach(), head.bias.detach()
    new_weight = weight.new_zeros(len(source_classes), *weight.shape[1:])
    new_bias = bias.new_full((len(source_classes),), NEW_CLASS_BIAS)
    for row, source in enumerate(source_classes):
        if source is not None:
            new_weight[row], new_bias[row] = weight[source], bias[source] + SIMILAR_CLASS_BIAS_OFFSET
    head.weight = nn.Parameter(torch.cat([weight[:index], new_weight, weight[index:]]))
    head.bias = nn.Parameter(torch.cat([bias[:index], new_bias, bias[index:]]))
