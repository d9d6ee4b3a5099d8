"""The arithmetic that kernels share: integer dot products, exponentials and activation functions."""

import math
from collections.abc import Callable, Sequence

from earmark.kernels.jit.builder import FLOAT32, INT8, INT16, INT32, KernelBuilder, Pointer, Value

HEAD_SIZE_MULTIPLE = 16  # so that an attention head consists of whole vectors
LOG2_E = math.log2(math.e)
_ROUNDING_OFFSET = 1.5 * 2**23  # adding it rounds a float32 to an integer, which its low bits then hold
_MAX_EXPONENT = 60.0  # so that products of the results are never subnormal, which is slow
_EXP2_COEFFICIENTS = (0.05517167, 0.24261113, 0.69326097, 0.99992807)  # on [-0.5, 0.5], highest degree first


def multiply_tile(
    builder: KernelBuilder,
    rows: Sequence[Pointer],
    panel: Pointer,
    *,
    word_count: Value | int,
    panel_stride: int,
    vector_count: int,
    on_word: Callable[[Value], None] = lambda _: None,
) -> list[list[Value]]:
    """Return the int32 products of `rows` and `vector_count` vectors of columns, indexed by row and vector.

    A 32-bit word holds four 8-bit or two 16-bit consecutive terms of a dot product. Each row has `word_count`
    words, and `panel` is shaped (word_count, panel_stride) in words. `on_word` receives each word index.
    """
    zeros = builder.create_constant(INT32, 0).broadcast()
    accumulators = [[builder.create_variable(zeros) for _ in range(vector_count)] for _ in rows]
    with builder.loop(0, word_count) as word_index:
        panel_row = panel.reinterpret(INT32) + word_index * panel_stride
        columns = [(panel_row + index * builder.lane_count).load_vector() for index in range(vector_count)]
        on_word(word_index)
        for row, row_accumulators in zip(rows, accumulators, strict=True):
            word = (row.reinterpret(INT32) + word_index).load().broadcast()
            for accumulator, column in zip(row_accumulators, columns, strict=True):
                operands = (word.reinterpret(row.element_type), column.reinterpret(row.element_type))
                accumulator.store(_add_dot_products(builder, accumulator.load(), *operands))
    return [[accumulator.load() for accumulator in row_accumulators] for row_accumulators in accumulators]


def _add_dot_products(builder: KernelBuilder, totals: Value, left: Value, right: Value) -> Value:
    """Add the dot product of each word of `left` and `right` to `totals`. In 8 bits, `left` is unsigned."""
    int32_vector, int16_vector = builder.get_vector_type(INT32), builder.get_vector_type(INT16)
    is_8_bit = left.element_type == INT8
    if builder.instruction_set.has_vnni:
        instruction = "vpdpbusd" if is_8_bit else "vpdpwssd"
        return builder.call(f"llvm.x86.avx512.{instruction}.512", int32_vector, totals, left, right)
    multiply_bytes, multiply_pairs = "llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx2.pmadd.wd"
    if builder.lane_count == 16:
        multiply_bytes, multiply_pairs = "llvm.x86.avx512.pmaddubs.w.512", "llvm.x86.avx512.pmaddw.d.512"
    if is_8_bit:
        left = builder.call(multiply_bytes, int16_vector, left, right)
        right = builder.create_constant(INT32, 0x0001_0001).broadcast().reinterpret(INT16)
    return totals + builder.call(multiply_pairs, int32_vector, left, right)


def compute_exp2(exponents: Value) -> Value:
    """Return 2 ** `exponents`, with a relative error under 1e-4. `exponents` must not exceed 60."""
    exponents = exponents.maximum(-_MAX_EXPONENT)
    rounded = exponents + _ROUNDING_OFFSET
    fractions = exponents - (rounded - _ROUNDING_OFFSET)
    powers = fractions * _EXP2_COEFFICIENTS[0] + _EXP2_COEFFICIENTS[1]
    for coefficient in _EXP2_COEFFICIENTS[2:]:
        powers = powers * fractions + coefficient
    return (powers.reinterpret(INT32) + (rounded.reinterpret(INT32) << 23)).reinterpret(FLOAT32)


def apply_activation(inputs: Value, activation: str | None) -> Value:
    """Apply `activation` to a vector: "relu", "silu", or "gelu" in its tanh approximation."""
    if activation is None:
        return inputs
    if activation == "relu":
        return inputs.maximum(0.0)
    # Both are inputs * sigmoid(logits), and `exponents` is -logits in base 2.
    if activation == "silu":
        exponents = inputs * -LOG2_E
    else:
        slope = -2 * math.sqrt(2 / math.pi) * LOG2_E
        exponents = inputs * (inputs * inputs * (0.044715 * slope) + slope)
    return inputs / (compute_exp2(exponents.minimum(_MAX_EXPONENT)) + 1.0)
