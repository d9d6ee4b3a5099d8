"""Keys and values that a decoder attends to at every step, for torch's operators or for a JIT kernel.

Queries, keys and values are shaped (batch, positions, heads, head size).
"""

from collections.abc import Callable
from typing import Protocol

import torch
from torch import Tensor

from earmark.kernels.jit.cached_attention import (
    allocate_vectors,
    compute_cached_attention,
    quantize_into_slot,
)


class AttentionCache(Protocol):
    """Holds the keys and values of a batch."""

    def compute_attention(self, queries: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """Return the context of the scaled `queries`, and weights shaped (batch, heads, queries, positions).

        `bias` is added to the scores, and broadcasts to (batch, queries, positions).
        """
        ...

    def select_rows(self, row_indices: Tensor) -> None:
        """Reduce the batch to the rows at `row_indices`."""
        ...


class FloatAttentionCache:
    """For a single query, its matrix products are four times as fast as torch's fused attention."""

    def __init__(self, keys: Tensor, values: Tensor) -> None:
        self._keys, self._values = keys.transpose(1, 2).contiguous(), values.transpose(1, 2).contiguous()

    def append_positions(self, keys: Tensor, values: Tensor) -> None:
        """Add `keys` and `values` after the existing positions."""
        self._keys = torch.cat([self._keys, keys.transpose(1, 2)], dim=2)
        self._values = torch.cat([self._values, values.transpose(1, 2)], dim=2)

    def compute_attention(self, queries: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """Return the context and the attention weights of `queries`."""
        scores = queries.transpose(1, 2) @ self._keys.mT
        weights = (scores + bias[:, None].to(scores.dtype)).softmax(dim=-1)
        return (weights.to(self._values.dtype) @ self._values).transpose(1, 2), weights

    def select_rows(self, row_indices: Tensor) -> None:
        """Reduce the batch to the rows at `row_indices`."""
        self._keys, self._values = self._keys[row_indices], self._values[row_indices]


class _KernelAttentionCache:
    """For inference on a CPU. Each row keeps its slot, so that no key or value is ever copied."""

    def __init__(
        self, lengths: list[int], capacity: int, head_shape: tuple[int, int], dtype: torch.dtype
    ) -> None:
        head_count, head_size = head_shape
        shape = (len(lengths), head_count, capacity, head_size)
        self._keys, self._values = allocate_vectors(shape, dtype), allocate_vectors(shape, dtype)
        self._slots = torch.arange(len(lengths))
        self._lengths = torch.tensor(lengths)
        self._position_count = max(lengths)

    def compute_attention(self, queries: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """Return the context and the attention weights of `queries`."""
        if bias.shape[-1] < self._position_count:
            raise ValueError(f"bias covers {bias.shape[-1]} of the {self._position_count} cached positions")
        return compute_cached_attention(queries, bias, self._keys, self._values, self._slots, self._lengths)

    def select_rows(self, row_indices: Tensor) -> None:
        """Reduce the batch to the rows at `row_indices`."""
        self._slots = self._slots[row_indices]


class PreallocatedAttentionCache(_KernelAttentionCache):
    """A float32 cache that grows in place. Memory becomes resident as positions are written."""

    def __init__(self, keys: Tensor, values: Tensor, capacity: int) -> None:
        """Store the first `keys` and `values`, with space for `capacity` positions."""
        batch_size, _, head_count, head_size = keys.shape
        super().__init__([0] * batch_size, capacity, (head_count, head_size), torch.float32)
        self.append_positions(keys, values)

    def append_positions(self, keys: Tensor, values: Tensor) -> None:
        """Add `keys` and `values` after the existing positions."""
        positions = slice(self._position_count, self._position_count + keys.shape[1])
        if positions.stop > (capacity := self._keys.entries.shape[2]):
            raise ValueError(f"{positions.stop} positions exceed the cache's capacity of {capacity}")
        self._keys.entries[self._slots, :, positions] = keys.transpose(1, 2)
        self._values.entries[self._slots, :, positions] = values.transpose(1, 2)
        self._position_count = positions.stop
        self._lengths.fill_(positions.stop)


class Int8AttentionCache(_KernelAttentionCache):
    """A constant cache in int8, because reading it takes most of a step. It omits each row's padding."""

    def __init__(
        self,
        lengths: list[int],
        head_shape: tuple[int, int],
        compute_row: Callable[[int], tuple[Tensor, Tensor]],
    ) -> None:
        """Quantize `compute_row(i)`: the keys and values of row i, shaped (lengths[i], *head_shape)."""
        super().__init__(lengths, max(lengths), head_shape, torch.int8)
        for slot in range(len(lengths)):
            for vectors, cache in zip(compute_row(slot), (self._keys, self._values), strict=True):
                quantize_into_slot(vectors, cache, slot)
