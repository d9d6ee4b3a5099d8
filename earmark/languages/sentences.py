"""Sentence boundaries, and the capitalization of words within a sentence."""

from collections.abc import Sequence
from itertools import pairwise

import regex

# Terminal punctuation, then any closing quotation marks, brackets and format characters.
_SENTENCE_END_PATTERN = regex.compile(r"""[\p{Sentence_Terminal}…។៕][\p{Pe}\p{Pf}\p{Pi}\p{Cf}"'\s]*$""")
_FIRST_WORD_PATTERN = regex.compile(
    r"(?:[\p{L}\p{M}]|(?<=[oOgG])['‘’](?=\p{L}))*"
)  # o' and g' are Uzbek letters
# Frequent words that are not names, by language code. A transcript is the evidence for all other words.
_FUNCTION_WORDS_BY_LANGUAGE = {
    "en": (
        "a about after all also an and any are as at be because been before but by can could did do for from "
        "had has have he her here his how if in into is it its just like my no not of on or our out over she "
        "should so some than that the their them then there these they this those to until up was we were "
        "what when where which while who with without would you your"
    ),
    "fr": (
        "à alors après au aux avec c car ce ces cette comme dans de des donc dont du elle elles en est et "
        "il ils j je l la le les leur mais ne nous on ou où par parce pas pour puis qu quand que qui sa sans "
        "se ses si son sont sur un une vous"
    ),
    "uz": (
        "agar ammo balki bilan bir biz bu chunki deb edi ekan endi esa ham hamda haqida keyin lekin men "
        "sen shu shuning siz u uchun ular va yoki "
        "агар аммо балки билан бир биз бу чунки деб эди экан энди эса ҳам ҳамда ҳақида кейин лекин мен "
        "сен шу шунинг сиз у учун улар ва ёки"
    ),
}
_FUNCTION_WORDS = frozenset(" ".join(_FUNCTION_WORDS_BY_LANGUAGE.values()).split())


def has_sentence_end(text: str) -> bool:
    """Return whether `text` ends with the terminal punctuation of any script."""
    return _SENTENCE_END_PATTERN.search(text) is not None


class CapitalizationEvidence:
    """What one transcript shows about which words are names. People wrote `edited_texts`."""

    def __init__(self, model_texts: Sequence[str], edited_texts: Sequence[str]) -> None:
        texts = [*model_texts, *edited_texts]
        words = {_get_first_word(token) for text in texts for token in text.split()}
        self._common_words = _FUNCTION_WORDS | set(filter(str.islower, words))
        self._proper_nouns = _find_proper_nouns(texts)
        self._does_model_capitalize_names = bool(_find_proper_nouns(model_texts))

    def should_lowercase(self, token: str, *, is_model_output: bool) -> bool:
        """Return whether `token` would have no capital in the middle of a sentence.

        A word without evidence keeps its capital, unless a model that capitalizes no names wrote it.
        """
        word = _get_first_word(token)
        is_capitalized = word[:1].isupper() and not any(map(str.isupper, token[1:]))
        is_initial = len(token) == 2 and token.endswith(".")
        if not is_capitalized or is_initial or word == "I" or word in self._proper_nouns:
            return False
        return word.lower() in self._common_words or (
            is_model_output and not self._does_model_capitalize_names
        )


def _get_first_word(token: str) -> str:
    """Return the letters with which `token` starts, without an elision or a suffix after an apostrophe."""
    return str(_FIRST_WORD_PATTERN.match(token)[0])


def _find_proper_nouns(texts: Sequence[str]) -> set[str]:
    """Return the words that have a capital in the middle of a sentence in `texts`."""
    return {
        _get_first_word(token)
        for text in texts
        for previous_token, token in pairwise(text.split())
        if token[0].isupper() and not has_sentence_end(previous_token)
    }
