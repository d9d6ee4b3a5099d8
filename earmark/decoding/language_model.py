"""The n-gram language model for shallow fusion: tokenization, training, saving and loading."""

import json
import math
import zipfile
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from earmark.decoding.ngram import SPECIAL_TOKENS, NgramTable, estimate_kneser_ney
from earmark.errors import ModelError, summarize_error
from earmark.languages.definitions import LanguageRegistry, write_definitions
from earmark.languages.normalization import extract_words, remove_format_characters
from earmark.languages.registry import Language

LANGUAGE_MODEL_FILE_NAME = "ngrams.npz"
FORMAT_VERSION = 1

WORD_ORDER = 3
CHARACTER_ORDER = 5
SPELLING_ORDER = 4
MAX_SPELLING_TRAINING_WORDS = 200_000

_MAX_CODE_POINT = "\U0010ffff"


class FusionWeights(NamedTuple):
    """The weights of shallow fusion. Scores are natural logarithms."""

    lm_weight: float = 0.6  # of the language model score, relative to the acoustic score
    insertion_bonus: float = 0.0  # per token; offsets the search's preference for deleting words
    oov_penalty: float = -2.0  # added to the log-probability of an out-of-vocabulary (OOV) word

    def to_stored_dict(self) -> dict[str, float]:
        """Return the weights under the keys that ngrams.npz and earmark.json use."""
        return {"weight": self.lm_weight, "bonus": self.insertion_bonus, "novelty": self.oov_penalty}

    @classmethod
    def from_stored_dict(cls, stored: dict[str, float]) -> Self:
        """Create weights from `stored`, a result of `to_stored_dict`."""
        return cls(stored["weight"], stored["bonus"], stored["novelty"])


DEFAULT_FUSION_WEIGHTS = FusionWeights()


@dataclass(frozen=True)
class NgramTables:
    """The tables of a language model, shared with their caches by models that differ only in weights."""

    token_ngrams: NgramTable
    spelling_ngrams: NgramTable  # over the characters of the vocabulary; scores OOV words

    @classmethod
    def from_token_ngrams(cls, token_ngrams: NgramTable) -> Self:
        """Estimate the spelling model from an evenly spaced sample of the vocabulary of `token_ngrams`."""
        words = token_ngrams.tokens[len(SPECIAL_TOKENS) :]
        stride = 1 + len(words) // MAX_SPELLING_TRAINING_WORDS
        return cls(token_ngrams, estimate_kneser_ney(words[::stride], SPELLING_ORDER))

    @cached_property
    def _sorted_unigrams(self) -> tuple[list[str], np.ndarray]:
        words = sorted(self.token_ngrams.tokens[len(SPECIAL_TOKENS) :])
        token_ids = [self.token_ngrams.token_ids[word] for word in words]
        return words, self.token_ngrams.get_unigram_log_probs()[token_ids]

    def get_max_prefix_log_prob(self, prefix: str) -> float:
        """Return the highest unigram log-probability of a word that starts with `prefix`, or -inf."""
        words, log_probs = self._sorted_unigrams
        start = bisect_left(words, prefix)
        end = bisect_left(words, prefix + _MAX_CODE_POINT)
        return float(log_probs[start:end].max()) if start < end else -math.inf


@dataclass(frozen=True)
class NgramLanguageModel:
    """A language model over words, or over characters if the language has no word spaces."""

    language: Language
    tables: NgramTables
    weights: FusionWeights = DEFAULT_FUSION_WEIGHTS

    @property
    def order(self) -> int:
        """The maximum n-gram length."""
        return self.tables.token_ngrams.order

    def save(self, directory: Path) -> None:
        """Write the model to ngrams.npz in `directory`."""
        # The string keys here and in `_read_archive` are the stored format, and must not change.
        header: dict[str, object] = {
            "format": FORMAT_VERSION,
            "language": self.language.code,
            "word_spaces": self.language.has_word_spaces,
            "weights": self.weights.to_stored_dict(),
        }
        arrays = {}
        for name, table in (("tokens", self.tables.token_ngrams), ("spellings", self.tables.spelling_ngrams)):
            header[name] = {"order": table.order, "tokens": table.tokens}
            arrays[f"{name}_keys"] = table.hashes
            arrays[f"{name}_scores"] = table.log_probs
            arrays[f"{name}_backoffs"] = table.backoff_weights
        header_bytes = np.frombuffer(json.dumps(header).encode(), np.uint8)
        np.savez(directory / LANGUAGE_MODEL_FILE_NAME, allow_pickle=False, facts=header_bytes, **arrays)
        write_definitions(directory, [self.language])


def tokenize_for_language_model(text: str, language: Language) -> list[str]:
    """Split `text` into words or, if `language` has no word spaces, into characters as a model emits them."""
    if language.has_word_spaces:
        return language.tokenize_text(text)
    characters: list[str] = []
    for syllable in language.split_display_tokens(remove_format_characters(language.remove_tags(text))):
        characters += _normalize_syllable(syllable, language)
    return characters


@lru_cache(100_000)
def _normalize_syllable(syllable: str, language: Language) -> tuple[str, ...]:
    """Return the characters of `syllable`. Reordering marks is slow, and few syllables are distinct."""
    text = language.normalize_orthography(syllable)
    return tuple("".join(extract_words(text, language.extra_letters, has_inner_apostrophes=False)))


def train_language_model(sentences: Sequence[Sequence[str]], language: Language) -> NgramLanguageModel:
    """Estimate a model with default weights from `sentences`, tokenized by `tokenize_for_language_model`."""
    order = WORD_ORDER if language.has_word_spaces else CHARACTER_ORDER
    token_ngrams = estimate_kneser_ney(sentences, order)
    return NgramLanguageModel(language, NgramTables.from_token_ngrams(token_ngrams))


def load_language_model(directory: Path) -> NgramLanguageModel | None:
    """Load the language model in the model `directory`, or return None if it has none."""
    path = directory / LANGUAGE_MODEL_FILE_NAME
    if not path.exists():
        return None
    try:
        return _read_archive(path)
    except (EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise ModelError(
            f"{path} is damaged ({summarize_error(error)}). Copy its directory again."
        ) from error


def _read_archive(path: Path) -> NgramLanguageModel:
    with path.open("rb") as file, np.load(file) as arrays:
        header = json.loads(arrays["facts"].tobytes())
        if header["format"] > FORMAT_VERSION:
            raise ModelError(
                f"{path} is from a newer Earmark: its format is {header['format']}, "
                f"and this version reads format {FORMAT_VERSION}. Upgrade Earmark."
            )
        token_ngrams, spelling_ngrams = (
            NgramTable(
                order=header[name]["order"],
                tokens=header[name]["tokens"],
                hashes=arrays[f"{name}_keys"],
                log_probs=arrays[f"{name}_scores"],
                backoff_weights=arrays[f"{name}_backoffs"],
            )
            for name in ("tokens", "spellings")
        )
    language = LanguageRegistry([path.parent]).load_language(header["language"])
    # In a file without this key, the tokens are words in every language but Khmer.
    has_word_spaces = header.get("word_spaces", language.code != "km")
    return NgramLanguageModel(
        replace(language, has_word_spaces=has_word_spaces),
        NgramTables(token_ngrams, spelling_ngrams),
        FusionWeights.from_stored_dict(header["weights"]),
    )
