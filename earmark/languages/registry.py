"""The built-in languages. Text is stored as typed, and normalized here for scoring, search and training."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import lru_cache

import regex

from earmark.errors import EarmarkError
from earmark.languages import khmer, normalization, sorani, tags, uzbek

UNDETERMINED_LANGUAGE = "und"  # ISO 639

_APOSTROPHE_VARIANTS = "\u2018\u2019\u02bc"
_DENTAL_CLICK = "\u01c0"
_NUMBER = rf"(?:\d|{normalization.NUMBER_MARK_PATTERN.pattern}|(?<=\d) (?=[%‰٪]))+"
_SPACE_BEFORE_PUNCTUATION_PATTERN = regex.compile(r" (?=[.,?!])")


@dataclass(frozen=True)
class Language:
    """A language's text normalization and script properties."""

    code: str
    name: str
    # Gives each word a single encoding, and keeps case and punctuation.
    fold_encodings: Callable[[str], str] = normalization.normalize_orthography
    # Also merges the spellings that are not errors.
    fold_spelling_variants: Callable[[str], str] = normalization.fold_spelling_variants
    # Databases store its output in their full-text index, so it must never change.
    normalize_for_search: Callable[[str], str] = normalization.normalize_for_search
    cluster_pattern: str = r"\X"  # the characters that a font renders as one unit
    has_word_spaces: bool = True
    has_inner_apostrophes: bool = True  # "we'll" is one word, and is not "well"
    is_right_to_left: bool = False
    is_agglutinative: bool = False  # names often carry suffixes
    # Characters that common keyboards lack. If it contains spaces, they separate keys of several characters.
    special_characters: str = ""
    verbalizes_numbers: bool = False  # the language's model writes numbers as words
    extra_letters: str = ""  # digits and punctuation that are letters in this language
    event_tags: tuple[str, ...] = ()  # in addition to the standard ones
    unintelligible_tags: tuple[str, ...] = ()  # likewise
    definition_text: str | None = None  # the content of the team's definition file, if there is one

    def normalize_orthography(self, text: str) -> str:
        """Give each word of `text` a single encoding, keeping case and punctuation."""
        return self.fold_encodings(self._fold_extra_letters(text))

    def normalize_for_scoring(self, text: str) -> str:
        """Reduce `text` to its lowercase words, without tags, punctuation or spelling variants."""
        return " ".join(self.extract_words(self.remove_tags(text)))

    def extract_words(self, text: str) -> list[str]:
        """Return the normalized words of `text`, including those within tags."""
        folded = self.fold_spelling_variants(self._fold_extra_letters(text))
        return normalization.extract_words(folded, self.extra_letters, self.has_inner_apostrophes)

    def remove_tags(self, text: str) -> str:
        """Remove annotation tags, such as [noise], from `text`."""
        separator = " " if self.has_word_spaces else ""
        return tags.remove_tags(text, self.event_tags + self.unintelligible_tags, separator)

    def find_unintelligible_tag(self, text: str) -> str | None:
        """Return the first tag in `text` that stands for untranscribed speech, such as <unk>."""
        return tags.find_unintelligible_tag(text, self.unintelligible_tags)

    def select_cer_characters(self, normalized_text: str) -> str:
        """Return the characters that CER counts in `normalized_text`, from `normalize_for_scoring`."""
        return normalized_text if self.has_word_spaces else normalized_text.replace(" ", "")

    def tokenize_text(self, text: str) -> list[str]:
        """Normalize `text` for scoring and split it into words, or characters if there are no word spaces."""
        normalized_text = self.normalize_for_scoring(text)
        if self.has_word_spaces:
            return normalized_text.split()
        return list(self.select_cer_characters(normalized_text))

    def split_display_tokens(self, text: str) -> list[str]:
        """Split `text` losslessly into the smallest parts that a highlight can cover intact.

        Tags and numbers stay whole, because their parts would normalize differently.
        """
        return list(_compile_display_pattern(self).findall(text))

    def normalize_for_training(self, text: str, vocabulary: Collection[str] | None = None) -> str:
        """Convert `text` to a training label. Case and punctuation follow a CTC `vocabulary` if one is given.

        Letters, digits and the marks within numbers remain even if they are outside the vocabulary, for the
        caller to add to it or to reject.
        """
        label = self.normalize_orthography(self.remove_tags(text))
        if vocabulary is not None:
            letters = self.extra_letters
            if normalization.MODIFIER_APOSTROPHE in text:
                letters += "'"  # its normalized form within a word
            label = _match_punctuation(_match_case(label, vocabulary), vocabulary, letters)
        return " ".join(label.split())

    def is_numeral(self, character: str) -> bool:
        """Return whether `character` stands for a number that is spoken as words, unlike a tone digit."""
        is_fraction = character.isnumeric() and not (character.isdigit() or character.isalpha())
        return (character.isdecimal() or is_fraction) and character not in self.extra_letters

    def _fold_extra_letters(self, text: str) -> str:
        if "'" in self.extra_letters:
            for variant in _APOSTROPHE_VARIANTS:
                text = text.replace(variant, "'")
        if "|" in self.extra_letters:
            text = text.replace("|", _DENTAL_CLICK)  # CTC vocabularies reserve "|" as the word delimiter
        return text


@lru_cache(100)
def _compile_display_pattern(language: Language) -> regex.Pattern[str]:
    tag = tags.compile_tag_pattern(language.event_tags + language.unintelligible_tags).pattern
    if language.has_word_spaces:
        return regex.compile(rf"(?:{tag}|{_NUMBER}|\S)+\s*|\s+")
    cluster = language.cluster_pattern
    if language.has_inner_apostrophes:
        cluster = rf"{cluster}(?:(?<=[\p{{L}}\p{{M}}\p{{N}}])['\u2019\u02bc](?=[\p{{L}}\p{{N}}]){cluster})*"
    return regex.compile(rf"{tag}|{_NUMBER}|{cluster}")


def _match_case(text: str, vocabulary: Collection[str]) -> str:
    if not any(token.isupper() for token in vocabulary):
        return text.lower()
    # ʰ and ɾ are lowercase, but have no capitals, so an uppercase vocabulary can contain them.
    if not any(token.islower() and token != token.upper() for token in vocabulary):
        return text.upper()
    return text


def _match_punctuation(text: str, vocabulary: Collection[str], extra_letters: str) -> str:
    characters = [character if character in vocabulary else " " for character in text]
    for word in normalization.compile_word_pattern(extra_letters).finditer(text):
        characters[word.start() : word.end()] = word[0]
    label = " ".join("".join(characters).split())
    word_starts = {word.start() for word in normalization.compile_word_pattern(extra_letters).finditer(label)}
    return str(
        _SPACE_BEFORE_PUNCTUATION_PATTERN.sub(lambda space: " " if space.end() in word_starts else "", label)
    )


LANGUAGES = {
    language.code: language
    for language in (
        Language(
            "uz",
            "Uzbek",
            uzbek.normalize_orthography,
            uzbek.fold_spelling_variants,
            uzbek.normalize_for_search,
            extra_letters="'",
            is_agglutinative=True,
            special_characters="ʻʼ",
            verbalizes_numbers=True,
        ),
        Language(
            "km",
            "Khmer",
            khmer.normalize_orthography,
            khmer.fold_spelling_variants,
            khmer.normalize_for_search,
            cluster_pattern=khmer.CLUSTER_PATTERN,
            has_inner_apostrophes=False,
            has_word_spaces=False,
            special_characters="ៗ។៕៖ឲឱឯឥឧឬឮéèàç",
            verbalizes_numbers=True,
        ),
        Language(
            "ckb",
            "Sorani",
            sorani.normalize_orthography,
            sorani.normalize_orthography,
            sorani.normalize_for_search,
            has_inner_apostrophes=False,
            is_right_to_left=True,
            special_characters="ڕڵێۆەڤژگچپھ",
        ),
        Language("en", "English"),
        Language("fr", "French", special_characters="éèêàâçîôùûœ"),
    )
}

_CODES_BY_NAME = {language.name.lower(): language.code for language in LANGUAGES.values()}
_CODES_BY_ALIAS = {"uzb": "uz", "uzn": "uz", "khm": "km", "eng": "en", "fra": "fr", **_CODES_BY_NAME}
_OTHER_RIGHT_TO_LEFT_CODES = {"ar", "dv", "fa", "he", "ps", "sd", "ug", "ur", "yi"}
# The ISO 639-1 and three-letter codes of languages whose scripts have no spaces between words.
_OTHER_UNSPACED_CODES = {
    *("th", "tha", "nod", "sou", "tts"),  # Thai and its regional languages
    *("lo", "lao"),
    *("my", "mya", "bur", "shn", "mnw", "ksw"),  # Burmese, Shan, Mon and S'gaw Karen
    *("zh", "zho", "chi", "cmn", "yue", "wuu", "gan", "hsn", "lzh"),  # Chinese
    *("ja", "jpn"),
    *("bo", "bod", "tib", "dz", "dzo"),  # Tibetan and Dzongkha
}


def get_language(name: str | None) -> Language:
    """Look up `name` as a code, a locale (uz-Cyrl, ckb_IQ) or an English name.

    Any other well-formed code gets the default normalization, and None gives the undetermined language.
    """
    code = regex.split("[-_]", (name or UNDETERMINED_LANGUAGE).strip().lower())[0]
    code = _CODES_BY_ALIAS.get(code, code)
    if not regex.fullmatch("[a-z]{2,3}", code):
        raise EarmarkError(f"{name!r} is not a language code. Use one such as {', '.join(LANGUAGES)}.")
    if code in LANGUAGES:
        return LANGUAGES[code]
    return Language(
        code,
        code,
        has_word_spaces=code not in _OTHER_UNSPACED_CODES,
        is_right_to_left=code in _OTHER_RIGHT_TO_LEFT_CODES,
    )


def normalize_language_code(name: str | None) -> str | None:
    """Return the standard code for the user's input `name`, or None if it is blank."""
    if not name or not name.strip():
        return None
    return get_language(name).code
