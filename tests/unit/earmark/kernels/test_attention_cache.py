import pytest
import torch

from earmark.kernels.attention_cache import (
    FloatAttentionCache,
    Int8AttentionCache,
    PreallocatedAttentionCache,
)

pytestmark = pytest.mark.usefixtures("instruction_set")

HEAD_SHAPE = (4, 16)


def test_int8_cache_agrees_with_float_cache_after_rows_are_removed():
    keys, values = torch.randn(2, 3, 50, *HEAD_SHAPE) + 10 * torch.randn(HEAD_SHAPE)
    queries = torch.randn(2, 5, *HEAD_SHAPE) / 4
    lengths = [50, 1, 37]
    bias = torch.randn(3, 1, 50).masked_fill(
        torch.arange(50) >= torch.tensor(lengths)[:, None, None], -torch.inf
    )
    int8_cache = Int8AttentionCache(
        lengths, HEAD_SHAPE, lambda row: (keys[row, : lengths[row]], values[row, : lengths[row]])
    )
    row_indices = torch.tensor([2, 1])
    outputs = []
    for cache in (int8_cache, FloatAttentionCache(keys, values)):
        cache.select_rows(row_indices)
        outputs.append(cache.compute_attention(queries, bias[row_indices]))
    torch.testing.assert_close(*outputs, atol=0.02, rtol=0)


def test_preallocated_cache_agrees_with_float_cache_under_causal_mask():
    keys, values, queries = torch.randn(3, 3, 7, *HEAD_SHAPE)
    causal_mask = torch.full((1, 7, 7), -torch.inf).triu(1)
    row_indices = torch.tensor([2, 0])
    outputs = []
    for cache in (
        PreallocatedAttentionCache(keys[:, :4], values[:, :4], capacity=7),
        FloatAttentionCache(keys[:, :4], values[:, :4]),
    ):
        cache.select_rows(row_indices)
        cache.append_positions(keys[row_indices, 4:], values[row_indices, 4:])
        outputs.append(cache.compute_attention(queries[row_indices], causal_mask))
    torch.testing.assert_close(*outputs, atol=1e-3, rtol=0)


def test_preallocated_cache_rejects_positions_beyond_capacity():
    keys = torch.randn(1, 4, *HEAD_SHAPE)
    cache = PreallocatedAttentionCache(keys, keys, capacity=4)
    with pytest.raises(ValueError, match="capacity"):
        cache.append_positions(keys[:, :1], keys[:, :1])
