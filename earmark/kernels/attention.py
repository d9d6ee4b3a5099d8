"""Scaled dot-product attention for the encoders of all families."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from earmark.kernels.jit.arithmetic import HEAD_SIZE_MULTIPLE
from earmark.kernels.jit.self_attention import compute_integer_attention

MAX_SCORES_PER_CHUNK = 400_000  # so that one chunk's scores stay in the core's cache


def compute_self_attention(
    projections: Sequence[Tensor], head_count: int, key_mask: Tensor | None, *, use_integers: bool
) -> Tensor:
    """Return the context for the query, key and value `projections`, all shaped (batch, frames, size).

    `key_mask`, shaped (batch or 1, frames), is either added to the scores, or boolean and true for the keys
    to attend to. `use_integers` is for the inference of an int8 network.
    """
    query, key, value = (projection.unflatten(-1, (head_count, -1)) for projection in projections)
    head_size = query.shape[-1]
    if use_integers and head_size % HEAD_SIZE_MULTIPLE == 0:
        key_bias = query.new_zeros(()) if key_mask is None else key_mask
        if key_bias.dtype == torch.bool:
            key_bias = torch.where(key_bias, 0.0, -torch.inf)
        return compute_integer_attention(query, key, value, key_bias, head_size**-0.5).flatten(2)
    query, key, value = (tensor.transpose(1, 2) for tensor in (query, key, value))
    mask = None if key_mask is None else key_mask[:, None, None]
    return compute_attention(query, key, value, mask, head_size**-0.5).transpose(1, 2).flatten(2)


def compute_attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float) -> Tensor:
    """Compute attention over tensors shaped (batch, heads, frames, head size).

    `mask` is either added to the scores, or boolean and true for the keys to attend to.
    """
    if query.is_cpu and mask is not None and mask.dtype == torch.bool:
        mask = None if mask.all() else torch.where(mask, 0.0, -torch.inf)
    if not query.is_cpu or value.dtype != torch.bfloat16:
        return functional.scaled_dot_product_attention(query, key, value, mask, scale=scale)
    # In bf16 on a CPU, plain matrix products are twice as fast as the fused kernel, forward and backward.
    scores_per_head = len(query) * query.shape[2] * key.shape[2]
    heads_per_chunk = max(1, MAX_SCORES_PER_CHUNK // scores_per_head)
    chunks = [tensor.contiguous().split(heads_per_chunk, dim=1) for tensor in (query * scale, key, value)]
    outputs = []
    for query_chunk, key_chunk, value_chunk in zip(*chunks, strict=True):
        scores = query_chunk @ key_chunk.mT
        if mask is not None:
            scores += mask.to(scores.dtype)
        outputs.append(scores.softmax(dim=-1) @ value_chunk)
    return torch.cat(outputs, dim=1)


def compute_transformers_attention(
    _module: Any, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scaling: float, **_: Any
) -> tuple[Tensor, None]:
    """Adapt `compute_attention` to the AttentionInterface of transformers.

    Attention dropout is omitted: on a CPU, its random numbers would take a third of each training step.
    """
    return compute_attention(query, key, value, mask, scaling).transpose(1, 2), None
