"""The choice between Earmark's text normalization and that of the Uzbek model card."""

import unicodedata
from collections.abc import Sequence
from enum import StrEnum

from earmark.languages import uzbek
from earmark.languages.registry import Language, get_language


class Normalizer(StrEnum):
    """The text normalization that scores are computed with."""

    EARMARK = "earmark"  # each language's own rules
    CARD = "card"  # the Uzbek model card's rules, whatever the language


class _CardLanguage(Language):
    def normalize_for_scoring(self, text: str) -> str:
        return uzbek.normalize_as_model_card(text)


CARD_LANGUAGE: Language = _CardLanguage(**vars(get_language("uz")))


def count_lossy_references(references: Sequence[str]) -> int:
    """Count the `references` that have letters or digits which Normalizer.CARD discards."""
    return sum(
        any(
            unicodedata.category(character)[0] in "LMN" and not uzbek.normalize_as_model_card(character)
            for character in set(reference)
        )
        for reference in references
    )
