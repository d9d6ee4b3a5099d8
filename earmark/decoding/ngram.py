"""An array-backed n-gram table, and its estimation with interpolated modified Kneser-Ney smoothing."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

SPECIAL_TOKENS = ("<unk>", "<s>", "</s>")  # the first tokens of every vocabulary
UNKNOWN_ID, START_ID, END_ID = range(len(SPECIAL_TOKENS))

# An n-gram is identified by a 64-bit hash of its token IDs, and stored models contain these hashes.
# With ten million n-grams, the probability of any collision is about 3e-6.
HASH_MULTIPLIER = 0x9E3779B97F4A7C15
HASH_MASK = 2**64 - 1

FALLBACK_DISCOUNTS = (0, 0.5, 1, 1.5)  # for counts of 0, 1, 2, and 3 or more

NgramContext = tuple[int, ...]  # the IDs of the preceding tokens


def extend_hashes(hashes: np.ndarray, token_ids: np.ndarray) -> np.ndarray:
    """Return the hashes of the n-grams `hashes` with `token_ids` appended. The empty n-gram's hash is 0."""
    mixed: np.ndarray = (hashes + token_ids.astype(np.uint64) + np.uint64(1)) * np.uint64(HASH_MULTIPLIER)
    mixed ^= mixed >> np.uint64(32)
    return mixed


def _hash_ngram(token_ids: Iterable[int]) -> int:
    """Compute the same hash as `extend_hashes`, for one n-gram and without NumPy's overhead."""
    value = 0
    for token_id in token_ids:
        value = (value + token_id + 1) * HASH_MULTIPLIER & HASH_MASK
        value ^= value >> 32
    return value


def _hash_unigrams(vocabulary_size: int) -> np.ndarray:
    return extend_hashes(np.zeros(vocabulary_size, np.uint64), np.arange(vocabulary_size))


@dataclass(frozen=True)
class NgramTable:
    """A back-off n-gram model, as in an ARPA file but with natural logarithms. The arrays are parallel."""

    order: int
    tokens: list[str]  # indexed by token ID
    hashes: np.ndarray  # sorted
    log_probs: np.ndarray
    backoff_weights: np.ndarray

    @cached_property
    def token_ids(self) -> dict[str, int]:
        """The ID of each token."""
        return {token: token_id for token_id, token in enumerate(self.tokens)}

    @cached_property
    def _memory_views(self) -> tuple[memoryview, memoryview, memoryview]:
        # Indexing a memoryview is about three times as fast as indexing an array.
        return self.hashes.data, self.log_probs.data, self.backoff_weights.data

    def _find_index(self, token_ids: Iterable[int]) -> int | None:
        hashes = self._memory_views[0]
        ngram_hash = _hash_ngram(token_ids)
        index = bisect_left(hashes, ngram_hash)
        return index if index < len(hashes) and hashes[index] == ngram_hash else None

    def score_token(self, context: NgramContext, token_id: int) -> tuple[float, NgramContext]:
        """Return log P(`token_id` | `context`), and the shortest context that later scores depend on."""
        _, log_probs, backoff_weights = self._memory_views
        backoff = 0.0
        while (index := self._find_index(ngram := (*context, token_id))) is None:
            if (context_index := self._find_index(context)) is not None:
                backoff += backoff_weights[context_index]
            context = context[1:]
        next_context = ngram[1:] if len(ngram) == self.order else ngram
        return backoff + log_probs[index], next_context

    def get_unigram_log_probs(self) -> np.ndarray:
        """Return the unigram log-probabilities, indexed by token ID."""
        indices = self.hashes.searchsorted(_hash_unigrams(len(self.tokens)))
        return np.asarray(self.log_probs[indices])


def build_ngram_table(
    order: int,
    tokens: list[str],
    hashes: Sequence[np.ndarray],
    log_probs: Sequence[np.ndarray],
    backoff_weights: Sequence[np.ndarray],
) -> NgramTable:
    """Merge one array per n-gram length into a table, keeping the most probable of duplicate n-grams."""
    all_log_probs = np.concatenate(log_probs)
    descending_indices = np.argsort(-all_log_probs, kind="stable")
    unique_hashes, first_indices = np.unique(np.concatenate(hashes)[descending_indices], return_index=True)
    selected_indices = descending_indices[first_indices]
    return NgramTable(
        order,
        tokens,
        unique_hashes,
        all_log_probs[selected_indices].astype(np.float32),
        np.concatenate(backoff_weights)[selected_indices].astype(np.float32),
    )


@dataclass(frozen=True)
class _NgramCounts:
    """The distinct n-grams of one length. The arrays are parallel."""

    hashes: np.ndarray
    counts: np.ndarray
    prefix_indices: np.ndarray  # of the n-gram without its last token, among the next shorter n-grams
    suffix_indices: np.ndarray  # of the n-gram without its first token


def estimate_kneser_ney(sentences: Sequence[Sequence[str]], order: int) -> NgramTable:
    """Estimate a model of n-grams up to length `order` from tokenized `sentences`."""
    tokens = [*SPECIAL_TOKENS, *sorted(set(chain.from_iterable(sentences)))]
    token_ids = {token: token_id for token_id, token in enumerate(tokens)}
    encoded_sentences = ((START_ID, *map(token_ids.__getitem__, sentence), END_ID) for sentence in sentences)
    corpus = np.fromiter(chain.from_iterable(encoded_sentences), np.int32)
    levels = _count_ngrams(corpus, len(tokens), order)

    # Unigrams are interpolated with the uniform distribution over all tokens but <s>.
    probabilities = np.full(1, 1 / (len(tokens) - 1))
    log_probs = []
    context_backoff_weights = []
    for level_index, level in enumerate(levels):
        counts = level.counts
        if level_index + 1 < order:
            # Lower orders use continuation counts: the number of distinct tokens that precede the n-gram.
            continuation_counts = np.bincount(levels[level_index + 1].suffix_indices, minlength=len(counts))
            counts = np.where(continuation_counts > 0, continuation_counts, counts)
        if level_index == 0:
            counts[START_ID] = 0
        probabilities, interpolation_weights = _interpolate_level(level, counts, probabilities)
        log_probs.append(np.log(probabilities))
        context_backoff_weights.append(np.log(interpolation_weights))
    # The interpolation weights of one level are the back-off weights of its contexts, one level down.
    backoff_weights = [*context_backoff_weights[1:], np.zeros_like(log_probs[-1])]
    return build_ngram_table(order, tokens, [level.hashes for level in levels], log_probs, backoff_weights)


def _interpolate_level(
    level: _NgramCounts, counts: np.ndarray, lower_order_probabilities: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the probability of each n-gram in `level`, and the interpolation weight of each context."""
    context_count = len(lower_order_probabilities)
    discounts = _estimate_discounts(counts)[counts.clip(max=3)]
    context_totals = np.bincount(level.prefix_indices, weights=counts, minlength=context_count)
    discounted_mass = np.bincount(level.prefix_indices, weights=discounts, minlength=context_count)
    weights = np.divide(discounted_mass, context_totals, out=np.ones(context_count), where=context_totals > 0)
    probabilities = (counts - discounts) / context_totals[level.prefix_indices]
    probabilities += weights[level.prefix_indices] * lower_order_probabilities[level.suffix_indices]
    return probabilities, weights


def _count_ngrams(corpus: np.ndarray, vocabulary_size: int, order: int) -> list[_NgramCounts]:
    empty_ngram_indices = np.zeros(vocabulary_size, np.int32)
    unigram_counts = np.bincount(corpus, minlength=vocabulary_size)
    levels = [
        _NgramCounts(
            _hash_unigrams(vocabulary_size), unigram_counts, empty_ngram_indices, empty_ngram_indices
        )
    ]
    # The index of the n-gram that ends at each corpus position, or -1 if it would start before its sentence.
    ngram_indices = corpus
    for _ in range(order - 1):
        end_positions = np.flatnonzero((ngram_indices[:-1] >= 0) & (corpus[1:] != START_ID)) + 1
        hashes = extend_hashes(levels[-1].hashes[ngram_indices[end_positions - 1]], corpus[end_positions])
        hashes, first_indices, inverse, counts = np.unique(
            hashes, return_index=True, return_inverse=True, return_counts=True
        )
        first_positions = end_positions[first_indices]
        levels.append(
            _NgramCounts(hashes, counts, ngram_indices[first_positions - 1], ngram_indices[first_positions])
        )
        ngram_indices = np.full(len(corpus), -1, np.int32)
        ngram_indices[end_positions] = inverse
    return levels


def _estimate_discounts(counts: np.ndarray) -> np.ndarray:
    """Return Chen and Goodman's discounts for counts of 0, 1, 2 and 3+, or fixed ones for sparse data."""
    count_of_counts = np.bincount(counts.clip(max=5), minlength=6)
    if count_of_counts[1:5].all():
        k = np.arange(1, 4)
        y = count_of_counts[1] / (count_of_counts[1] + 2 * count_of_counts[2])
        discounts = k - (k + 1) * y * count_of_counts[2:5] / count_of_counts[1:4]
        if (discounts > 0).all():
            return np.array([0, *discounts])
    return np.array(FALLBACK_DISCOUNTS)
