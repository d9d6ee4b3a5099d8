"""Text for an n-gram language model: tokenized sentences, without those of dev and test."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate, chain, pairwise
from sys import intern

from earmark.decoding.language_model import (
    NgramLanguageModel,
    tokenize_for_language_model,
    train_language_model,
)
from earmark.languages import uzbek
from earmark.languages.registry import Language
from finetune.dataset import Corpus

_SENTENCE_BOUNDARY = re.compile(r"(?<=[.?!؟…])[\"'”»)]*\s+|[។៕\n]")
# A shorter held-out sentence, such as "thank you", is removed only where it is a whole sentence.
MIN_EMBEDDED_WORDS = 4
MIN_EMBEDDED_CHARACTERS = 12


def find_corpus_language(corpus: Corpus) -> Language | None:
    """Return the language of every row of `corpus`, or None if there are several or a row names none."""
    splits = corpus.splits
    codes = {entry.language for entry in splits.train + splits.dev + splits.test}
    return splits.train[0].language_rules if len(codes) == 1 and None not in codes else None


def tokenize_corrections(corpus: Corpus, language: Language) -> list[list[str]]:
    """Tokenize the text of each train utterance as one sentence."""
    sentences = (
        tokenize_for_language_model(utterance.entry.text or "", language) for utterance in corpus.train
    )
    return [tokens for tokens in sentences if tokens]


def create_candidate_models(corpus: Corpus, inherited: NgramLanguageModel | None) -> list[NgramLanguageModel]:
    """Return a model of the corrections, and the base model's `inherited` one if it has their language."""
    language = find_corpus_language(corpus)
    if language is None or not (sentences := tokenize_corrections(corpus, language)):
        return []
    candidates = [train_language_model(sentences, language)]
    if inherited and inherited.language.code == language.code:
        candidates.append(inherited)
    return candidates


def split_sentences(text: str, language: Language) -> list[list[str]]:
    """Split `text` into tokenized sentences. Equal tokens share one string, which saves memory."""
    sentences = (
        tokenize_for_language_model(sentence, language) for sentence in _SENTENCE_BOUNDARY.split(text)
    )
    return [list(map(intern, tokens)) for tokens in sentences if tokens]


def remove_held_out_sentences(
    sentences: list[list[str]], held_out_texts: Iterable[str], language: Language
) -> tuple[list[list[str]], int]:
    """Remove `held_out_texts`, also from inside or across `sentences`. Also return how many were found."""
    held_out = _tokenize_held_out(held_out_texts, language)
    min_length = MIN_EMBEDDED_WORDS if language.has_word_spaces else MIN_EMBEDDED_CHARACTERS
    tokens = list(chain.from_iterable(sentences))
    folded_by_token = {token: _fold_token(token) for token in set(tokens)}
    folded = [folded_by_token[token] for token in tokens]
    boundaries = [0, *accumulate(map(len, sentences))]
    matches = {(start, end) for start, end in pairwise(boundaries) if tuple(folded[start:end]) in held_out}
    matches.update(_find_occurrences(folded, (phrase for phrase in held_out if len(phrase) >= min_length)))

    is_removed = bytearray(len(tokens))
    match_count = covered_end = 0
    for start, end in sorted(matches, key=lambda match: (match[0], -match[1])):
        is_removed[start:end] = b"\1" * (end - start)
        if end > covered_end:  # a match inside another does not count again
            match_count += 1
            covered_end = end
    cuts = sorted({*boundaries, *chain.from_iterable(matches)})
    return [tokens[start:end] for start, end in pairwise(cuts) if not is_removed[start]], match_count


def _tokenize_held_out(texts: Iterable[str], language: Language) -> set[tuple[str, ...]]:
    phrases = [
        tokens
        for text in texts
        for tokens in (tokenize_for_language_model(text, language), *split_sentences(text, language))
    ]
    if language.code == "uz":
        phrases += [uzbek.join_clitics(" ".join(tokens)).split() for tokens in phrases]
    return {tuple(map(_fold_token, tokens)) for tokens in phrases}


def _fold_token(token: str) -> str:
    """Uzbek normalization reads a quotation mark as a letter, and Khmer writers confuse da and ta."""
    return token.strip("ʻʼ").replace("ដ", "ត")


def _find_occurrences(tokens: list[str], phrases: Iterable[tuple[str, ...]]) -> Iterator[tuple[int, int]]:
    phrases_by_prefix = defaultdict(list)
    for phrase in phrases:
        phrases_by_prefix[phrase[:MIN_EMBEDDED_WORDS]].append(list(phrase))
    prefixes = zip(*(tokens[offset:] for offset in range(MIN_EMBEDDED_WORDS)), strict=False)
    for start, prefix in enumerate(prefixes):
        for candidate in phrases_by_prefix.get(prefix, ()):
            if tokens[start : start + len(candidate)] == candidate:
                yield start, start + len(candidate)
