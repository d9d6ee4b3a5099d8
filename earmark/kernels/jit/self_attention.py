"""Self-attention in 16-bit integers. The scores of a few queries at a time stay in the core's cache."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from earmark.kernels.jit.arithmetic import HEAD_SIZE_MULTIPLE, LOG2_E, compute_exp2, multiply_tile
from earmark.kernels.jit.builder import FLOAT32, INT16, INT32, KernelBuilder, Pointer, Value
from earmark.kernels.jit.compiler import Kernel
from earmark.kernels.jit.instruction_sets import get_instruction_set

MAX_PROBABILITY = 4095  # the integer that represents a query's largest softmax numerator
PREFETCH_DISTANCE = 8  # frames
MAX_INT16 = 2**15 - 1
MAX_INT32 = 2**31 - 1


def compute_integer_attention(
    query: Tensor, key: Tensor, value: Tensor, key_bias: Tensor, scale: float
) -> Tensor:
    """Return attention over float32 tensors that are all shaped (batch, frames, heads, head size).

    `key_bias`, shaped (batch, frames), is added to the scaled scores. -inf masks a key.
    """
    batch_size, frame_count, head_count, head_size = query.shape
    if not query.shape == key.shape == value.shape or head_size % HEAD_SIZE_MULTIPLE:
        raise ValueError(
            f"query, key and value need one shape, whose head size {HEAD_SIZE_MULTIPLE} divides, "
            f"not {[tuple(tensor.shape) for tensor in (query, key, value)]}"
        )
    instruction_set = get_instruction_set()
    padded_count = frame_count + -frame_count % instruction_set.tile_columns
    padded_bias = torch.full((batch_size, padded_count), -torch.inf, dtype=torch.float32)
    padded_bias[:, :frame_count] = key_bias * LOG2_E
    task_count = batch_size * head_count
    outputs = torch.empty(query.shape, dtype=torch.float32)
    # Each key takes half a word per channel, as does its value, a word for its scale and one for each score.
    scratch = torch.empty(
        task_count, head_size + 1 + instruction_set.tile_rows, padded_count, dtype=torch.int32
    )
    _attend_with_head.run_tasks(
        task_count,
        *(tensor.float().contiguous() for tensor in (query, key, value)),
        padded_bias,
        outputs,
        scratch,
        frame_count,
        padded_count,
        head_count,
        min(MAX_INT16, MAX_INT32 // (MAX_PROBABILITY * frame_count) - 1),
        head_size=head_size,
        scale=scale,
    )
    return outputs


@dataclass(frozen=True)
class _Head:
    """The dimensions of one head, and the steps of its attention."""

    builder: KernelBuilder
    size: int
    frame_count: Value
    padded_count: Value  # whole panels of keys
    frame_stride: Value

    def load_frame(self, array: Pointer, frame: Value) -> list[Value]:
        """Return the vectors of `frame` in `array`. A padding frame repeats the last one."""
        start = array + frame.minimum(self.frame_count - 1) * self.frame_stride
        for offset in range(0, self.size, self.builder.lane_count):  # the hardware misses this stride
            (start + self.frame_stride * PREFETCH_DISTANCE + offset).prefetch()
        return start.load_vectors(self.size)

    def find_channel_magnitudes(self, array: Pointer) -> list[Value]:
        """Return the largest absolute value of each channel of `array`, as vectors."""
        floor = self.builder.create_constant(FLOAT32, 1e-15).broadcast()
        maxima = [self.builder.create_variable(floor) for _ in range(self.size // self.builder.lane_count)]
        with self.builder.loop(0, self.frame_count) as frame:
            for maximum, vector in zip(maxima, self.load_frame(array, frame), strict=True):
                maximum.store(maximum.load().maximum(vector.maximum(vector * -1.0)))
        return [maximum.load() for maximum in maxima]

    def quantize_frame(self, array: Pointer, frame: Value, destination: Pointer) -> Value:
        """Write a query or a key to `destination` in int16, and return its scale."""
        vectors = self.load_frame(array, frame)
        magnitudes = self.builder.create_constant(FLOAT32, 1e-15).broadcast()
        for vector in vectors:
            magnitudes = magnitudes.maximum(vector.maximum(vector * -1.0))
        scale = magnitudes.reduce_maximum() / (math.isqrt(MAX_INT32 // self.size) - 1)
        inverse_scale = scale.reciprocal()
        destination.store_vectors(
            (vector * inverse_scale).round_to_integer().truncate(INT16) for vector in vectors
        )
        return scale

    def pack_keys(self, keys: Pointer, panels: Pointer, key_scales: Pointer) -> None:
        """Quantize `keys` into `panels`, shaped (panels, head size / 2, tile columns) in words."""
        tile_columns = self.builder.instruction_set.tile_columns
        quantized = self.builder.allocate_array(INT16, self.size)
        with self.builder.loop(0, self.padded_count) as frame:
            (key_scales + frame).store(self.quantize_frame(keys, frame, quantized))
            column = frame % tile_columns
            destination = panels + (frame - column) * (self.size // 2) + column
            with self.builder.loop(0, self.size // 2) as word:
                (destination + word * tile_columns).store((quantized.reinterpret(INT32) + word).load())

    def pack_values(self, values: Pointer, panel: Pointer, max_integer: Value) -> list[Value]:
        """Quantize `values` into `panel`, shaped (frames / 2, head size) in words. Return channel scales."""
        scales = [magnitudes / max_integer.to_float() for magnitudes in self.find_channel_magnitudes(values)]
        inverse_scales = [scale.reciprocal() for scale in scales]
        with self.builder.loop(0, self.frame_count, 2) as frame:
            pairs = zip(self.load_frame(values, frame), self.load_frame(values, frame + 1), strict=True)
            for index, pair in enumerate(pairs):
                low, high = ((vector * inverse_scales[index]).round_to_integer() for vector in pair)
                destination = panel + frame * (self.size // 2) + index * self.builder.lane_count
                destination.store((low & 0xFFFF) + (high << 16))
        return scales

    def multiply_keys(self, queries: list[Pointer], panels: Pointer, products: list[Pointer]) -> None:
        """Write the int32 product of each of `queries` and every key to its row in `products`."""
        tile_columns = self.builder.instruction_set.tile_columns
        with self.builder.loop(0, self.padded_count, tile_columns) as first_key:
            tile = multiply_tile(
                self.builder,
                queries,
                panels + first_key * (self.size // 2),
                word_count=self.size // 2,
                panel_stride=tile_columns,
                vector_count=self.builder.instruction_set.tile_vectors,
            )
            for row, vectors in zip(products, tile, strict=True):
                (row + first_key).store_vectors(vectors)

    def apply_softmax(
        self, row: Pointer, query_scale: Value, key_scales: Pointer, key_bias: Pointer
    ) -> Value:
        """Replace the int32 products in `row` with int16 softmax numerators, and return their sum."""
        builder, scores = self.builder, row.reinterpret(FLOAT32)
        maxima = builder.create_variable(builder.create_constant(FLOAT32, -1e30).broadcast())
        with builder.loop(0, self.padded_count, 2 * builder.lane_count) as first_key:
            vectors = []
            for key in (first_key, first_key + builder.lane_count):
                scales = (key_scales + key).load_vector() * query_scale
                vectors.append((row + key).load_vector().to_float() * scales + (key_bias + key).load_vector())
                (scores + key).store(vectors[-1])
            maxima.store(maxima.load().maximum(vectors[0].maximum(vectors[1])))
        offset = maxima.load().reduce_maximum() - math.log2(MAX_PROBABILITY)
        totals = builder.create_variable(builder.create_constant(INT32, 0).broadcast())
        with builder.loop(0, self.padded_count, builder.lane_count) as key:
            numerators = compute_exp2((scores + key).load_vector() - offset).round_to_integer()
            totals.store(totals.load() + numerators)
            (row.reinterpret(INT16) + key).store(numerators.truncate(INT16))
        return totals.load().reduce_sum().to_float()

    def multiply_values(self, numerators: list[Pointer], panel: Pointer) -> list[list[Value]]:
        """Return the int32 product of each row of `numerators` and the values, as vectors."""
        tile_columns = self.builder.instruction_set.tile_columns
        products: list[list[Value]] = [[] for _ in numerators]
        for channel in range(0, self.size, tile_columns):
            tile = multiply_tile(
                self.builder,
                [row.reinterpret(INT16) for row in numerators],
                panel + channel,
                word_count=(self.frame_count + 1) // 2,
                panel_stride=self.size,
                vector_count=min(tile_columns, self.size - channel) // self.builder.lane_count,
            )
            for row_products, vectors in zip(products, tile, strict=True):
                row_products.extend(vectors)
        return products


@Kernel
def _attend_with_head(
    builder: KernelBuilder,
    task_index: Value,
    queries: Pointer,
    keys: Pointer,
    values: Pointer,
    key_bias: Pointer,
    outputs: Pointer,
    scratch: Pointer,
    frame_count: Value,
    padded_count: Value,
    head_count: Value,
    max_value: Value,
    *,
    head_size: int,
    scale: float,
) -> None:
    """Compute one head of one clip."""
    tile_rows = builder.instruction_set.tile_rows
    head = _Head(builder, head_size, frame_count, padded_count, frame_stride=head_count * head_size)
    clip_index = task_index // head_count
    head_offset = clip_index * frame_count * head.frame_stride + task_index % head_count * head_size
    key_panels = scratch + task_index * padded_count * (head_size + 1 + tile_rows)
    value_panel = key_panels + padded_count * (head_size // 2)
    key_scales = (value_panel + padded_count * (head_size // 2)).reinterpret(FLOAT32)
    score_rows = key_scales.reinterpret(INT32) + padded_count
    rows = [score_rows + padded_count * index for index in range(tile_rows)]
    head.pack_keys(keys + head_offset, key_panels, key_scales)
    value_scales = head.pack_values(values + head_offset, value_panel, max_value)

    quantized_queries = builder.allocate_array(INT16, tile_rows * head_size)
    query_scales, denominators = (builder.allocate_array(FLOAT32, tile_rows) for _ in range(2))
    with builder.loop(0, frame_count, tile_rows) as first_query:
        with builder.loop(0, tile_rows) as index:
            query_scale = head.quantize_frame(
                queries + head_offset, first_query + index, quantized_queries + index * head_size
            )
            (query_scales + index).store(query_scale * (scale * LOG2_E))
        head.multiply_keys(
            [quantized_queries + index * head_size for index in range(tile_rows)], key_panels, rows
        )
        with builder.loop(0, tile_rows) as index:
            total = head.apply_softmax(
                score_rows + index * padded_count,
                (query_scales + index).load(),
                key_scales,
                key_bias + clip_index * padded_count,
            )
            (denominators + index).store(total)
        for row_index, vectors in enumerate(head.multiply_values(rows, value_panel)):
            factor = (denominators + row_index).load().reciprocal()
            frame = (first_query + row_index).minimum(frame_count - 1)
            (outputs + head_offset + frame * head.frame_stride).store_vectors(
                vector.to_float() * value_scale * factor
                for vector, value_scale in zip(vectors, value_scales, strict=True)
            )
