"""A linear layer in 8-bit or 16-bit integers, with its bias, activation and residual connection fused.

In 8 bits, inputs and weights are first multiplied by the same Hadamard matrix, which leaves their product
unchanged. It spreads an outlier over up to 16 channels, so that the others keep their precision.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from earmark.kernels.jit.arithmetic import apply_activation, multiply_tile
from earmark.kernels.jit.builder import FLOAT32, INT8, INT32, INT64, KernelBuilder, Pointer, Value
from earmark.kernels.jit.compiler import Kernel
from earmark.kernels.jit.instruction_sets import get_instruction_set

INPUT_SIZE_MULTIPLE = 16  # so that a row consists of whole vectors
MAX_HADAMARD_ORDER = 16
MAX_INT8_INPUT = 255
MAX_INT16_INPUT = 4095
MAX_BLOCK_BYTES = 300_000  # of quantized input rows, which stay in the L2 cache while every panel passes
CACHE_LINE_BYTES = 64
_WEIGHTS_PER_QUANTIZATION_CHUNK = 2**18  # so that one chunk stays in the cache


class PackedWeights(NamedTuple):
    """Quantized weights in panels of one tile's width. The last panel is padded."""

    panels: Tensor  # int8 or int16, shaped (panels, words per input row, tile columns, terms per word)
    # Shaped (panels, 3, tile columns): each output's scale, the sum of its dequantized weights, and its bias.
    coefficients: Tensor


@torch.no_grad()
def pack_weights(weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> PackedWeights:
    """Quantize `weight`, shaped (outputs, inputs), to int8 or int16, with one scale for each output."""
    instruction_set = get_instruction_set()
    tile_columns = instruction_set.tile_columns
    output_size, input_size = weight.shape
    if dtype == torch.int16:
        max_magnitude = min(MAX_INT16_INPUT, (2**31 - 1) // (MAX_INT16_INPUT * input_size))
    else:  # without VNNI, pairs of products are added in 16 bits, which full-range weights would overflow
        max_magnitude = 127 if instruction_set.has_vnni else 63
    padded_shape = (output_size + -output_size % tile_columns, input_size + -input_size % INPUT_SIZE_MULTIPLE)
    quantized = torch.zeros(padded_shape, dtype=dtype)
    coefficients = torch.zeros(3, len(quantized))
    chunk_rows = max(1, _WEIGHTS_PER_QUANTIZATION_CHUNK // input_size)
    for start in range(0, output_size, chunk_rows):
        chunk = slice(start, min(start + chunk_rows, output_size))
        rows = _pad_columns(weight[chunk].float(), INPUT_SIZE_MULTIPLE)
        if dtype == torch.int8:
            order = _count_groups(rows.shape[1])
            groups = rows.unflatten(1, (-1, order, INPUT_SIZE_MULTIPLE)).unbind(2)
            rows = torch.stack(_apply_hadamard(groups), dim=2).flatten(1) / order
        scales = rows.abs().amax(dim=1).clamp_min(1e-12) / max_magnitude
        rounded = (rows / scales[:, None]).round_()
        quantized[chunk] = rounded
        coefficients[:2, chunk] = torch.stack([scales, scales * rounded.sum(dim=1)])
    if bias is not None:
        coefficients[2, :output_size] = bias
    panels = quantized.view(torch.int32).unflatten(0, (-1, tile_columns)).mT.contiguous()
    return PackedWeights(
        panels[..., None].view(dtype),
        coefficients.unflatten(1, (-1, tile_columns)).transpose(0, 1).contiguous(),
    )


def multiply_packed(
    inputs: Tensor, weights: PackedWeights, output_size: int, activation: str | None, residual: Tensor | None
) -> Tensor:
    """Return `activation(inputs @ weight.T + bias) + residual` in float32, for 2D `inputs`.

    Each row of `inputs` is quantized between its own minimum and maximum. Rows may overlap in memory.
    """
    panel_count, word_count, tile_columns, terms_per_word = weights.panels.shape
    quantized, row_coefficients = _quantize_inputs(inputs, weights.panels.dtype)
    if quantized.shape[1] != word_count * terms_per_word:
        raise ValueError(
            f"inputs has {inputs.shape[1]} columns, but the weights have {word_count * terms_per_word}"
        )
    row_count = len(inputs)
    outputs = torch.empty(row_count, panel_count * tile_columns, dtype=torch.float32)
    if residual is not None:
        residual = _pad_columns(residual.float().expand(row_count, output_size), tile_columns).contiguous()
    tile_rows = get_instruction_set().tile_rows
    block_count = math.ceil(quantized.nbytes / MAX_BLOCK_BYTES)
    block_rows = tile_rows * max(1, math.ceil(row_count / (block_count * tile_rows)))
    _multiply_block.run_tasks(
        math.ceil(row_count / block_rows) * panel_count,
        quantized,
        row_coefficients,
        *weights,
        outputs if residual is None else residual,
        outputs,
        row_count,
        block_rows,
        panel_count,
        word_count=word_count,
        activation=activation,
        has_residual=residual is not None,
    )
    return outputs if outputs.shape[1] == output_size else outputs[:, :output_size]


def _count_groups(column_count: int) -> int:
    """Return how many groups of INPUT_SIZE_MULTIPLE columns are read, and transformed, together."""
    return math.gcd(column_count // INPUT_SIZE_MULTIPLE, MAX_HADAMARD_ORDER)


def _apply_hadamard[Term: (Tensor, Value)](terms: Sequence[Term]) -> list[Term]:
    """Return the unnormalized Walsh-Hadamard transform of `terms`, whose count is a power of two."""
    if len(terms) == 1:
        return list(terms)
    middle = len(terms) // 2
    pairs = list(zip(_apply_hadamard(terms[:middle]), _apply_hadamard(terms[middle:]), strict=True))
    return [first + second for first, second in pairs] + [first - second for first, second in pairs]


def _pad_columns(matrix: Tensor, multiple: int) -> Tensor:
    padding = -matrix.shape[1] % multiple
    return functional.pad(matrix, (0, padding)) if padding else matrix


def _quantize_inputs(inputs: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """Return `inputs` as unsigned integers of the size of `dtype`, and each row's scale and minimum."""
    inputs = _pad_columns(inputs.float(), INPUT_SIZE_MULTIPLE)
    if inputs.stride(1) != 1:
        inputs = inputs.contiguous()
    row_count, column_count = inputs.shape
    # The last tile reads past the last row, and discards those products.
    quantized = torch.empty(row_count + get_instruction_set().tile_rows, column_count, dtype=dtype)
    row_coefficients = torch.empty(row_count, 2, dtype=torch.float32)
    _quantize_row.run_tasks(
        row_count,
        inputs,
        quantized,
        row_coefficients,
        inputs.stride(0),
        column_count,
        group_count=_count_groups(column_count),
    )
    return quantized, row_coefficients


@Kernel
def _quantize_row(
    builder: KernelBuilder,
    row: Value,
    inputs: Pointer,
    quantized: Pointer,
    row_coefficients: Pointer,
    input_stride: Value,
    column_count: Value,
    *,
    group_count: int,
) -> None:
    inputs += row * input_stride
    quantized += row * column_count
    is_8_bit = quantized.element_type == INT8
    block_size = group_count * INPUT_SIZE_MULTIPLE
    group_starts = range(0, block_size, INPUT_SIZE_MULTIPLE)
    vector_offsets = range(0, INPUT_SIZE_MULTIPLE, builder.lane_count)

    def load_groups(column: Value) -> list[Value]:
        vectors = [(inputs + column + start).load_vector() for start in group_starts]
        return _apply_hadamard(vectors) if is_8_bit else vectors

    minima, maxima = (
        builder.create_variable(builder.create_constant(FLOAT32, limit).broadcast())
        for limit in (math.inf, -math.inf)
    )
    with builder.loop(0, column_count, block_size) as column:
        for offset in vector_offsets:
            vectors = load_groups(column + offset)
            minima.store(minima.load().minimum(reduce(Value.minimum, vectors)))
            maxima.store(maxima.load().maximum(reduce(Value.maximum, vectors)))
    minimum = minima.load().reduce_minimum()
    max_integer = MAX_INT8_INPUT if is_8_bit else MAX_INT16_INPUT
    scale = (maxima.load().reduce_maximum() - minimum).maximum(1e-20) / max_integer
    inverse_scale = scale.reciprocal()
    with builder.loop(0, column_count, block_size) as column:
        for start in group_starts:
            (inputs + input_stride + column + start).prefetch()  # the next row
        for offset in vector_offsets:
            for start, vector in zip(group_starts, load_groups(column + offset), strict=True):
                integers = ((vector - minimum) * inverse_scale).round_to_integer()
                (quantized + column + offset + start).store(integers.truncate(quantized.element_type))
    (row_coefficients + row * 2).store(scale)
    (row_coefficients + row * 2 + 1).store(minimum)


@Kernel
def _multiply_block(
    builder: KernelBuilder,
    task_index: Value,
    quantized: Pointer,
    row_coefficients: Pointer,
    panels: Pointer,
    coefficients: Pointer,
    residual: Pointer,
    outputs: Pointer,
    row_count: Value,
    block_rows: Value,
    panel_count: Value,
    *,
    word_count: int,
    activation: str | None,
    has_residual: bool,
) -> None:
    """Multiply one block of rows by one panel."""
    tile_rows, tile_columns = builder.instruction_set.tile_rows, builder.instruction_set.tile_columns
    first_row, panel_index = task_index // panel_count * block_rows, task_index % panel_count
    end_row = (first_row + block_rows).minimum(row_count)
    input_size, panel_bytes = word_count * 32 // quantized.element_type.width, word_count * 4 * tile_columns
    panel = panels.reinterpret(INT8) + panel_index * panel_bytes
    coefficients += panel_index * (3 * tile_columns)
    outputs += panel_index * tile_columns
    residual += panel_index * tile_columns
    output_stride = panel_count * tile_columns
    # The tiles of a block share the prefetching of the next panel, so that it overlaps their arithmetic.
    bytes_per_word = builder.create_constant(INT64, 4 * tile_columns)
    prefetch_stride = (bytes_per_word // (block_rows // tile_rows) + 1).minimum(CACHE_LINE_BYTES)
    products = builder.allocate_array(INT32, tile_rows * tile_columns)
    with builder.loop(first_row, end_row, tile_rows) as tile_start:
        with builder.loop(tile_start, tile_start + tile_rows) as row:
            for array in (outputs, residual) if has_residual else (outputs,):
                for column in range(0, tile_columns, CACHE_LINE_BYTES // 4):
                    (array + row * output_stride + column).prefetch()
        prefetch_start = (
            panel + panel_bytes + (tile_start - first_row) // tile_rows * word_count * prefetch_stride
        )
        tile = multiply_tile(
            builder,
            [quantized + tile_start * input_size + index * input_size for index in range(tile_rows)],
            panel,
            word_count=word_count,
            panel_stride=tile_columns,
            vector_count=builder.instruction_set.tile_vectors,
            on_word=lambda word_index: (prefetch_start + word_index * prefetch_stride).prefetch(),
        )
        products.store_vectors(vector for row_vectors in tile for vector in row_vectors)
        with builder.loop(tile_start, (tile_start + tile_rows).minimum(end_row)) as row:
            row_products = products + (row - tile_start) * tile_columns
            vectors = _dequantize_row(row_products, row_coefficients + row * 2, coefficients, tile_columns)
            vectors = [apply_activation(vector, activation) for vector in vectors]
            if has_residual:
                addends = (residual + row * output_stride).load_vectors(tile_columns)
                vectors = [vector + addend for vector, addend in zip(vectors, addends, strict=True)]
            (outputs + row * output_stride).store_vectors(vectors)


def _dequantize_row(
    products: Pointer, row_coefficients: Pointer, coefficients: Pointer, column_count: int
) -> list[Value]:
    """Return one row of int32 `products` as float32 vectors, with the bias added."""
    row_scale, row_minimum = row_coefficients.load(), (row_coefficients + 1).load()
    scales, sums, biases = (
        (coefficients + index * column_count).load_vectors(column_count) for index in range(3)
    )
    return [
        product.to_float() * (scale * row_scale) + (weight_sum * row_minimum + bias)
        for product, scale, weight_sum, bias in zip(
            products.load_vectors(column_count), scales, sums, biases, strict=True
        )
    ]
