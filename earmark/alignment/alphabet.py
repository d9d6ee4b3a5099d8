"""The characters in which a transcript and a CTC model's output are compared."""

import unicodedata
from collections.abc import Sequence
from itertools import groupby

from earmark.languages.registry import Language

# Cost matrix columns. Those from FIRST_LETTER_ID on are the letters of the vocabulary.
BLANK_ID = 0  # also spaces and punctuation, on which transcripts and models disagree freely
WILDCARD_ID = 1  # text of unknown pronunciation: a number, or letters outside the vocabulary
FIRST_LETTER_ID = 2

_APOSTROPHES = "'\u02bb\u02bc"


class Alphabet:
    """Maps text and the classes of a CTC `vocabulary` to the same IDs, ignoring case and encoding."""

    def __init__(self, vocabulary: Sequence[str], language: Language) -> None:
        """Index the letters of `vocabulary`, as `language` normalizes them."""
        self.language = language
        self._folded_characters: dict[str, str] = {}
        class_texts = ["".join(map(self._fold_character, token)) for token in vocabulary]
        letters = sorted({letter for letter in "".join(class_texts) if not language.is_numeral(letter)})
        self._letter_ids = {letter: index for index, letter in enumerate(letters, FIRST_LETTER_ID)}
        self.size = FIRST_LETTER_ID + len(letters)
        self.class_ids = [self._encode_letters(text) or [BLANK_ID] for text in class_texts]

    def encode_text(self, text: str) -> list[int]:
        """Return the IDs of the spoken characters of `text`, with one WILDCARD_ID for each unknown one."""
        normalized_text = self.language.normalize_for_scoring(text)
        return self._encode_letters("".join(map(self._fold_character, normalized_text)))

    def _fold_character(self, character: str) -> str:
        """Normalize `character` alone. Classes have no context, so contextual forms must coincide."""
        if character not in self._folded_characters:
            folded = "".join(self.language.extract_words(character))
            self._folded_characters[character] = "".join(part for part in folded if part not in _APOSTROPHES)
        return self._folded_characters[character]

    def _encode_letters(self, letters: str) -> list[int]:
        ids = []
        for letter in letters:
            base_letter = unicodedata.normalize("NFD", letter)[0]  # é is e to a model without accents
            ids.append(self._letter_ids.get(letter) or self._letter_ids.get(base_letter, WILDCARD_ID))
        return ids


def collapse_wildcards(ids: Sequence[int]) -> list[int]:
    """Replace each run of WILDCARD_ID in `ids` with one, which matches speech of any length."""
    collapsed_ids = []
    for token_id, run in groupby(ids):
        collapsed_ids += [token_id] if token_id == WILDCARD_ID else list(run)
    return collapsed_ids
