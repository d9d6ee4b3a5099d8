"""Greedy decoding for Whisper, with detection of repetition loops."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from earmark.audio.samples import to_seconds
from earmark.models.whisper.decoder import CachedDecoder

# Khmer can take three tokens per character and Sorani one, so only a repetition loop reaches this limit.
MAX_TOKENS_PER_SECOND = 60
EXTRA_TOKEN_BUDGET = 24
MIN_LOOP_TOKENS = 32
MIN_LOOP_REPETITIONS = 4
# Removing finished rows copies the caches of the others, so it waits until this share or less is active.
COMPACTION_THRESHOLD = 0.75


@dataclass
class GeneratedSequence:
    """The tokens generated for one clip."""

    max_tokens: int
    tokens: list[int] = field(default_factory=list)
    probabilities: list[float] = field(default_factory=list)
    attention: list[Tensor] = field(default_factory=list)  # over encoder frames, for each step
    has_end_token: bool = False

    def append_token(self, token: int, probability: float) -> bool:
        """Append `token`, cut a repetition loop back to one occurrence, and return whether to continue."""
        self.tokens.append(token)
        self.probabilities.append(probability)
        if repeated_count := count_repeated_tokens(self.tokens):
            del self.tokens[-repeated_count:]
            return False
        return len(self.tokens) < self.max_tokens


@dataclass(frozen=True)
class TokenConstraints:
    """The end token, and the tokens that are never generated."""

    end_token_id: int
    suppressed_ids: list[int]
    initially_suppressed_ids: list[int]  # additionally, at the first step


def compute_token_budget(sample_count: int) -> int:
    """Return the maximum number of tokens for a clip of `sample_count` samples."""
    return EXTRA_TOKEN_BUDGET + int(MAX_TOKENS_PER_SECOND * to_seconds(sample_count))


def generate_greedily(
    decoder: CachedDecoder, prompt_tokens: Tensor, max_tokens: Sequence[int], constraints: TokenConstraints
) -> list[GeneratedSequence]:
    """Continue each row of `prompt_tokens` until its end token, a repetition loop, or its `max_tokens`."""
    device = prompt_tokens.device
    sequences = [GeneratedSequence(limit) for limit in max_tokens]
    suppressed_ids = torch.tensor(constraints.suppressed_ids, device=device)
    masked_ids = torch.tensor(
        constraints.suppressed_ids + constraints.initially_suppressed_ids, device=device
    )
    batch = sequences  # one for each row of the decoder
    active_indices = list(range(len(batch)))
    tokens = prompt_tokens
    while active_indices:
        if len(active_indices) <= COMPACTION_THRESHOLD * len(batch):
            decoder.select_rows(torch.tensor(active_indices, device=device))
            batch = [batch[index] for index in active_indices]
            tokens = tokens[active_indices]
            active_indices = list(range(len(batch)))
        logits, attention = decoder.predict_next_token(tokens)
        probabilities, best_tokens = logits.index_fill_(1, masked_ids, -torch.inf).softmax(dim=-1).max(dim=-1)
        steps = list(zip(best_tokens.tolist(), probabilities.tolist(), attention.cpu(), strict=True))
        continuing_indices = []
        for index in active_indices:
            token, probability, frame_attention = steps[index]
            batch[index].attention.append(frame_attention)
            if token == constraints.end_token_id:
                batch[index].has_end_token = True
            elif batch[index].append_token(token, probability):
                continuing_indices.append(index)
        active_indices = continuing_indices
        tokens = best_tokens[:, None]
        masked_ids = suppressed_ids
    return sequences


def count_repeated_tokens(tokens: list[int]) -> int:
    """Return how many trailing `tokens` to remove to leave one period of a repetition loop, or else 0."""
    for period in range(1, len(tokens) // MIN_LOOP_REPETITIONS + 1):
        if tokens[-1] != tokens[-1 - period]:
            continue
        repetitions = max(MIN_LOOP_REPETITIONS, math.ceil(MIN_LOOP_TOKENS / period))
        if tokens[-period * repetitions :] == tokens[-period:] * repetitions:
            return period * (repetitions - 1)
    return 0
