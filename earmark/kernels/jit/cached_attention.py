"""Attention of a few queries over cached keys and values, whose speed is that of reading the cache."""

from typing import NamedTuple

import torch
from torch import Tensor

from earmark.kernels.jit.arithmetic import LOG2_E, compute_exp2
from earmark.kernels.jit.builder import FLOAT32, INT8, KernelBuilder, Pointer, Value
from earmark.kernels.jit.compiler import Kernel
from earmark.kernels.jit.instruction_sets import get_instruction_set

MAX_INT8 = 127
PREFETCH_DISTANCE = 32  # positions


class CachedVectors(NamedTuple):
    """Keys or values, which equal `entries * scale + offset`. All tensors are contiguous."""

    entries: Tensor  # int8 or float32, shaped (slots, heads, capacity, head size)
    coefficients: Tensor  # shaped (slots, heads, 2, head size): the scale and the offset of each channel


def allocate_vectors(shape: tuple[int, int, int, int], dtype: torch.dtype) -> CachedVectors:
    """Return uninitialized entries of `shape` and `dtype`, with a scale of 1 and an offset of 0."""
    slot_count, head_count, _, head_size = shape
    coefficients = torch.tensor([[1.0], [0.0]], dtype=torch.float32).repeat(
        slot_count, head_count, 1, head_size
    )
    return CachedVectors(torch.empty(shape, dtype=dtype), coefficients)


def quantize_into_slot(vectors: Tensor, cache: CachedVectors, slot: int) -> None:
    """Store `vectors`, shaped (positions, heads, head size), in `slot` of the int8 `cache`."""
    _, head_count, capacity, head_size = cache.entries.shape
    if not 0 < len(vectors) <= capacity or vectors.shape[1:] != (head_count, head_size):
        raise ValueError(
            f"vectors of shape {vectors.shape} do not fit a cache of shape {cache.entries.shape}"
        )
    _quantize_head.run_tasks(
        head_count,
        vectors.float().contiguous(),
        cache.entries[slot],
        cache.coefficients[slot],
        len(vectors),
        capacity,
        head_count,
        head_size=head_size,
    )


def compute_cached_attention(
    queries: Tensor, bias: Tensor, keys: CachedVectors, values: CachedVectors, slots: Tensor, lengths: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the context, shaped like `queries`, and weights shaped (batch, heads, queries, positions).

    `queries` is scaled, and shaped (batch, queries, heads, head size). `bias` broadcasts to (batch, queries,
    positions). Row i attends to the first `lengths[slots[i]]` positions of its slot, which `bias` must cover.
    """
    batch_size, query_count, head_count, head_size = queries.shape
    _, cached_head_count, capacity, cached_head_size = keys.entries.shape
    if (batch_size, head_count, head_size) != (len(slots), cached_head_count, cached_head_size):
        raise ValueError(f"queries of shape {queries.shape} do not match {len(slots)} cached rows")
    position_count = bias.shape[-1]
    padded_count = position_count + -position_count % get_instruction_set().lane_count
    bias = bias.float().contiguous().expand(batch_size, query_count, position_count)
    weights = torch.full((batch_size, head_count, query_count, padded_count), -torch.inf, dtype=torch.float32)
    context = torch.empty(queries.shape, dtype=torch.float32)
    _attend_to_cache.run_tasks(
        batch_size * head_count * query_count,
        *(queries.float().contiguous(), bias, *keys, *values, slots, lengths, weights, context),
        *(bias.stride(0), bias.stride(1), head_count, query_count, capacity, padded_count),
        head_size=head_size,
    )
    return context, weights[..., :position_count]


@Kernel
def _quantize_head(
    builder: KernelBuilder,
    head: Value,
    vectors: Pointer,
    entries: Pointer,
    coefficients: Pointer,
    position_count: Value,
    capacity: Value,
    head_count: Value,
    *,
    head_size: int,
) -> None:
    """Quantize each channel of one head between its minimum and maximum."""
    vectors += head * head_size
    stride = head_count * head_size
    minima, maxima = (
        [builder.create_variable(vector) for vector in vectors.load_vectors(head_size)] for _ in range(2)
    )
    with builder.loop(0, position_count) as position:
        row = (vectors + position * stride).load_vectors(head_size)
        for minimum, maximum, vector in zip(minima, maxima, row, strict=True):
            minimum.store(minimum.load().minimum(vector))
            maximum.store(maximum.load().maximum(vector))
    ranges = [(minimum.load(), maximum.load()) for minimum, maximum in zip(minima, maxima, strict=True)]
    scales = [(maximum - minimum).maximum(1e-15) / (2 * MAX_INT8) for minimum, maximum in ranges]
    offsets = [(maximum + minimum) * 0.5 for minimum, maximum in ranges]
    (coefficients + head * (2 * head_size)).store_vectors([*scales, *offsets])
    inverse_scales = [scale.reciprocal() for scale in scales]
    with builder.loop(0, position_count) as position:
        row = (vectors + position * stride).load_vectors(head_size)
        (entries + (head * capacity + position) * head_size).store_vectors(
            ((vector - offset) * inverse_scale).round_to_integer().truncate(INT8)
            for vector, offset, inverse_scale in zip(row, offsets, inverse_scales, strict=True)
        )


@Kernel
def _attend_to_cache(
    builder: KernelBuilder,
    task_index: Value,
    queries: Pointer,
    bias: Pointer,
    keys: Pointer,
    key_coefficients: Pointer,
    values: Pointer,
    value_coefficients: Pointer,
    slots: Pointer,
    lengths: Pointer,
    weights: Pointer,
    context: Pointer,
    bias_row_stride: Value,
    bias_query_stride: Value,
    head_count: Value,
    query_count: Value,
    capacity: Value,
    padded_count: Value,
    *,
    head_size: int,
) -> None:
    """Compute one head of one query."""
    query_index, head = task_index % query_count, task_index // query_count % head_count
    row = task_index // query_count // head_count
    slot = (slots + row).load()
    length, cached_head = (lengths + slot).load(), slot * head_count + head
    query_offset = ((row * query_count + query_index) * head_count + head) * head_size
    bias += row * bias_row_stride + query_index * bias_query_stride
    weights += task_index * padded_count

    def load_entry(entries: Pointer, position: Value) -> list[Value]:
        entry = entries + (cached_head * capacity + position) * head_size
        (entry + PREFETCH_DISTANCE * head_size).prefetch()
        return [vector.to_float() for vector in entry.load_vectors(head_size)]

    # The keys' offsets add a constant to all scores, which the softmax cancels.
    key_scales = (key_coefficients + cached_head * (2 * head_size)).load_vectors(head_size)
    query = [
        vector * scale
        for vector, scale in zip((queries + query_offset).load_vectors(head_size), key_scales, strict=True)
    ]
    with builder.loop(0, length) as position:
        first, *others = (vector * key for vector, key in zip(query, load_entry(keys, position), strict=True))
        (weights + position).store((sum(others, first).reduce_sum() + (bias + position).load()) * LOG2_E)
    _apply_softmax(builder, weights, padded_count)

    totals = [builder.create_variable(builder.create_constant(FLOAT32, 0.0).broadcast()) for _ in query]
    with builder.loop(0, length) as position:
        for total, vector in zip(totals, load_entry(values, position), strict=True):
            total.store(total.load() + vector * (weights + position).load())
    value_scales = value_coefficients + cached_head * (2 * head_size)
    (context + query_offset).store_vectors(
        total.load() * scale + offset
        for total, scale, offset in zip(
            totals,
            value_scales.load_vectors(head_size),
            (value_scales + head_size).load_vectors(head_size),
            strict=True,
        )
    )


def _apply_softmax(builder: KernelBuilder, scores: Pointer, count: Value) -> None:
    """Replace `count` base-2 `scores` with their softmax."""
    maxima = builder.create_variable(scores.load_vector())
    with builder.loop(0, count, builder.lane_count) as index:
        maxima.store(maxima.load().maximum((scores + index).load_vector()))
    maximum = maxima.load().reduce_maximum()
    totals = builder.create_variable(builder.create_constant(FLOAT32, 0.0).broadcast())
    with builder.loop(0, count, builder.lane_count) as index:
        numerators = compute_exp2((scores + index).load_vector() - maximum)
        totals.store(totals.load() + numerators)
        (scores + index).store(numerators)
    factor = totals.load().reduce_sum().reciprocal()
    with builder.loop(0, count, builder.lane_count) as index:
        (scores + index).store((scores + index).load_vector() * factor)
