"""Shallow fusion: beam search scorers that add the score of an n-gram language model."""

import math
from bisect import bisect_left
from collections.abc import Sequence

from earmark.decoding.language_model import NgramLanguageModel
from earmark.decoding.ngram import END_ID, START_ID, UNKNOWN_ID, NgramContext
from earmark.languages.normalization import normalize_words

# Scores are natural logarithms. An out-of-vocabulary (OOV) word is scored by its spelling: the cost is scaled
# down if greedy decoding produced the word, and is increased otherwise.
GREEDY_OOV_SPELLING_SCALE = 0.7
NON_GREEDY_OOV_PENALTY = -4.0
STRAY_APOSTROPHE_PENALTY = -5.0  # normalization removes such an apostrophe, so "i'" would score as "i"
UNSEEN_LATIN_LOG_PROB = -2.0
FIRST_NON_LATIN_CHARACTER = "\u0250"

_APOSTROPHES = "'ʻʼ"

WordLmState = tuple[NgramContext, str]  # the completed words, and the characters of the partial word


class WordLmScorer:
    """A Scorer for a word-level model. A partial word gets a look-ahead score, replaced when it completes."""

    initial_state: WordLmState = ((START_ID,), "")

    def __init__(
        self, model: NgramLanguageModel, greedy_text: str = "", hotwords: Sequence[str] = ()
    ) -> None:
        """Score one clip, whose greedy decoding is `greedy_text`. Sorted `hotwords` count as rare words."""
        self._language = model.language
        self._tables = model.tables
        self._weights = model.weights
        self._word_ngrams = model.tables.token_ngrams
        self._spelling_ngrams = model.tables.spelling_ngrams
        self._hotwords = hotwords
        self._greedy_words = sorted(model.language.tokenize_text(greedy_text))
        self._unknown_log_prob, _ = self._word_ngrams.score_token((), UNKNOWN_ID)
        # <unk> has the probability of one unseen word. Multiplying by the vocabulary size estimates the mass
        # of all OOV words, which the spelling model then distributes.
        self._oov_base_score = math.log(len(self._word_ngrams.tokens)) + model.weights.oov_penalty
        self._lookahead_cache = {"": 0.0}
        self._spelling_cache: dict[str, tuple[float, NgramContext]] = {"": (0.0, (START_ID,))}

    def score_character(self, state: WordLmState, character: str) -> tuple[float, WordLmState]:
        """Return the score for appending `character` in `state`, and the next state."""
        context, partial_word = state
        if character.isspace():
            score, context = self._complete_word(context, partial_word)
            return score, (context, "")
        extended_word = partial_word + character
        score = self._score_lookahead(extended_word) - self._score_lookahead(partial_word)
        return score, (context, extended_word)

    def score_end(self, state: WordLmState) -> float:
        """Return the score for completing the partial word of `state` and ending the sentence."""
        score, context = self._complete_word(*state)
        end_log_prob, _ = self._word_ngrams.score_token(context, END_ID)
        return score + self._weights.lm_weight * end_log_prob

    def _complete_word(self, context: NgramContext, partial_word: str) -> tuple[float, NgramContext]:
        """Replace the look-ahead score of `partial_word` with its n-gram score, and advance `context`."""
        score = -self._score_lookahead(partial_word)
        words = self._language.tokenize_text(partial_word)  # several, if it contains punctuation
        if "'" in partial_word:
            retained_apostrophe_count = sum(character in _APOSTROPHES for character in "".join(words))
            if partial_word.count("'") > retained_apostrophe_count:
                score += STRAY_APOSTROPHE_PENALTY
        for word in words:
            token_id = self._word_ngrams.token_ids.get(word, UNKNOWN_ID)
            log_prob, context = self._word_ngrams.score_token(context, token_id)
            if token_id == UNKNOWN_ID:
                log_prob += self._score_oov(word, is_complete=True)
            score += self._weights.lm_weight * log_prob + self._weights.insertion_bonus
        return score, context

    def _score_lookahead(self, partial_word: str) -> float:
        """Return the weighted unigram score of the best completion of `partial_word`, known or OOV."""
        score = self._lookahead_cache.get(partial_word)
        if score is None:
            score = 0.0
            if prefix := "".join(self._language.tokenize_text(partial_word)):
                oov_log_prob = self._unknown_log_prob + min(0, self._score_oov(prefix, is_complete=False))
                known_log_prob = self._tables.get_max_prefix_log_prob(prefix)
                score = self._weights.lm_weight * max(known_log_prob, oov_log_prob)
            self._lookahead_cache[partial_word] = score
        return score

    def _score_oov(self, text: str, is_complete: bool) -> float:
        """Return the score to add to that of <unk> for `text`, an OOV word or a prefix of one."""
        if _has_match(self._hotwords, text, is_complete):
            return 0
        spelling_log_prob, context = self._score_spelling(text)
        if is_complete:
            spelling_log_prob += self._spelling_ngrams.score_token(context, END_ID)[0]
        if _has_match(self._greedy_words, text, is_complete):
            return self._oov_base_score + GREEDY_OOV_SPELLING_SCALE * spelling_log_prob
        return self._oov_base_score + (NON_GREEDY_OOV_PENALTY + spelling_log_prob)

    def _score_spelling(self, text: str) -> tuple[float, NgramContext]:
        """Return the spelling log-probability and context, resuming from the longest cached prefix."""
        cached_length = len(text)
        while text[:cached_length] not in self._spelling_cache:
            cached_length -= 1
        total_log_prob, context = self._spelling_cache[text[:cached_length]]
        for index in range(cached_length, len(text)):
            token_id = self._spelling_ngrams.token_ids.get(text[index], UNKNOWN_ID)
            log_prob, context = self._spelling_ngrams.score_token(context, token_id)
            total_log_prob += log_prob
            self._spelling_cache[text[: index + 1]] = (total_log_prob, context)
        return total_log_prob, context


def _has_match(sorted_words: Sequence[str], text: str, is_complete: bool) -> bool:
    """Return whether one of `sorted_words` equals `text` or, unless `is_complete`, starts with it."""
    index = bisect_left(sorted_words, text)
    if index == len(sorted_words):
        return False
    return sorted_words[index] == text if is_complete else sorted_words[index].startswith(text)


class CharacterLmScorer:
    """A Scorer for a language without word spaces. It gives spaces and punctuation a score of 0."""

    initial_state: NgramContext = (START_ID,)

    def __init__(self, model: NgramLanguageModel) -> None:
        """Score with the character-level `model`."""
        self._ngrams = model.tables.token_ngrams
        self._weights = model.weights

    def score_character(self, context: NgramContext, character: str) -> tuple[float, NgramContext]:
        """Return the score for appending `character` after `context`, and the next context."""
        token = normalize_words(character)
        if not token:
            return 0, context
        token_id = self._ngrams.token_ids.get(token, UNKNOWN_ID)
        if token_id == UNKNOWN_ID and token < FIRST_NON_LATIN_CHARACTER:
            # The training text has no information on this Latin letter, so code-switching is not penalized.
            log_prob = UNSEEN_LATIN_LOG_PROB
            context = ()
        else:
            log_prob, context = self._ngrams.score_token(context, token_id)
        return self._weights.lm_weight * log_prob + self._weights.insertion_bonus, context

    def score_end(self, context: NgramContext) -> float:
        """Return the score for ending the sentence after `context`."""
        log_prob, _ = self._ngrams.score_token(context, END_ID)
        return self._weights.lm_weight * log_prob
