"""Whisper's decoder with key-value caches, for batched inference and for training."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from earmark.kernels.attention_cache import (
    AttentionCache,
    FloatAttentionCache,
    Int8AttentionCache,
    PreallocatedAttentionCache,
)
from earmark.kernels.jit.arithmetic import HEAD_SIZE_MULTIPLE
from earmark.kernels.layers import IntegerLinear
from earmark.models.whisper.encoder import add_feed_forward

RESCORED_TOKEN_COUNT = 8


class CachedDecoder:
    """Decodes one batch of encoded clips incrementally."""

    def __init__(self, module: Any, hidden_states: Tensor, attention_bias: Tensor) -> None:
        """Start decoding with the transformers `module`. The tensors are those of an EncoderOutput."""
        self.position = 0  # the number of tokens consumed
        self._network = module.model.decoder
        self._output_projection = module.proj_out
        self._head_count: int = module.config.decoder_attention_heads
        self._alignment_heads = _select_alignment_heads(module)
        head_size = hidden_states.shape[-1] // self._head_count
        self._head_shape = (self._head_count, head_size)
        self._uses_kernels = (
            isinstance(module.proj_out, IntegerLinear) and head_size % HEAD_SIZE_MULTIPLE == 0
        )
        self._attention_bias = attention_bias[:, None]
        self._cross_attention_caches = [
            self._create_cross_attention_cache(layer.encoder_attn, hidden_states)
            for layer in self._network.layers
        ]
        self._self_attention_caches: list[FloatAttentionCache | PreallocatedAttentionCache] = []

    @property
    def batch_size(self) -> int:
        """The number of clips still in the batch."""
        return len(self._attention_bias)

    def predict_next_token(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Consume `tokens`. Return the next token's logits, and the alignment heads' mean attention."""
        hidden_states, alignment_weights = self.compute_hidden_states(tokens)
        return self._compute_logits(hidden_states[:, -1]), torch.stack(alignment_weights).float().mean(dim=0)

    def compute_hidden_states(self, tokens: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Consume `tokens`. Return the state after each, and each alignment head's attention for the last."""
        start = self.position
        self.position += tokens.shape[1]
        position_embeddings = self._network.embed_positions.weight[start : self.position]
        states = self._network.embed_tokens(tokens) + position_embeddings
        causal_mask = states.new_full((1, tokens.shape[1], self.position), -torch.inf).triu(start + 1)
        alignment_weights: list[Tensor] = []
        for index, layer in enumerate(self._network.layers):
            normalized = layer.self_attn_layer_norm(states)
            cache = self._extend_cache(index, *self._project_key_values(layer.self_attn, normalized))
            context, _ = self._compute_attention(layer.self_attn, normalized, cache, causal_mask)
            states = states + context

            normalized = layer.encoder_attn_layer_norm(states)
            context, weights = self._compute_attention(
                layer.encoder_attn, normalized, self._cross_attention_caches[index], self._attention_bias
            )
            alignment_weights.extend(weights[:, head, -1] for head in self._alignment_heads[index])
            states = states + context

            states = add_feed_forward(layer, states)
        return self._network.layer_norm(states), alignment_weights

    def select_rows(self, row_indices: Tensor) -> None:
        """Reduce the batch to the clips at `row_indices`."""
        self._attention_bias = self._attention_bias[row_indices]
        # Layer by layer, so that only one layer's cache exists twice.
        for cache in (*self._cross_attention_caches, *self._self_attention_caches):
            cache.select_rows(row_indices)

    def _create_cross_attention_cache(self, attention: Any, hidden_states: Tensor) -> AttentionCache:
        if not self._uses_kernels:
            return FloatAttentionCache(*self._project_key_values(attention, hidden_states))
        lengths = self._attention_bias[:, 0].isfinite().sum(dim=1).tolist()
        return Int8AttentionCache(
            lengths,
            self._head_shape,
            lambda row: self._project_key_values(attention, hidden_states[row, : lengths[row]]),
        )

    def _extend_cache(self, layer_index: int, keys: Tensor, values: Tensor) -> AttentionCache:
        caches = self._self_attention_caches
        if layer_index < len(caches):
            caches[layer_index].append_positions(keys, values)
        elif self._uses_kernels:
            caches.append(PreallocatedAttentionCache(keys, values, self._network.max_target_positions))
        else:
            caches.append(FloatAttentionCache(keys, values))
        return caches[layer_index]

    def _compute_logits(self, states: Tensor) -> Tensor:
        logits: Tensor = self._output_projection(states).float()
        # Half precision rounds logits to multiples of 1/8, which can reorder the top tokens, so those
        # are recomputed in float32.
        top_tokens = logits.topk(RESCORED_TOKEN_COUNT).indices
        top_logits = (self._network.embed_tokens(top_tokens).float() * states[:, None]).sum(dim=-1)
        return logits.scatter_(1, top_tokens, top_logits)

    def _split_heads(self, states: Tensor) -> Tensor:
        return states.view(*states.shape[:-1], *self._head_shape)

    def _project_key_values(self, attention: Any, states: Tensor) -> tuple[Tensor, Tensor]:
        return self._split_heads(attention.k_proj(states)), self._split_heads(attention.v_proj(states))

    def _compute_attention(
        self, attention: Any, states: Tensor, cache: AttentionCache, bias: Tensor
    ) -> tuple[Tensor, Tensor]:
        queries = self._split_heads(attention.q_proj(states) * attention.scaling)
        context, weights = cache.compute_attention(queries, bias)
        return attention.out_proj(context.flatten(2)), weights


def _select_alignment_heads(module: Any) -> dict[int, list[int]]:
    """Return the alignment heads by layer: the checkpoint's, or else all heads of the upper half."""
    layer_count = module.config.decoder_layers
    head_count = module.config.decoder_attention_heads
    pairs = getattr(module.generation_config, "alignment_heads", None)
    if not pairs or any(layer >= layer_count for layer, _ in pairs):
        pairs = [
            (layer, head) for layer in range(layer_count // 2, layer_count) for head in range(head_count)
        ]
    heads_by_layer = defaultdict(list)
    for layer, head in pairs:
        heads_by_layer[layer].append(head)
    return heads_by_layer
