"""Layer normalization in float32. torch's kernel uses Welford's algorithm, which is several times slower."""

import torch
from torch import Tensor

from earmark.kernels.jit.builder import FLOAT32, KernelBuilder, Pointer, Value
from earmark.kernels.jit.compiler import Kernel

SIZE_MULTIPLE = 64
_VECTORS_PER_ITERATION = 4  # so that the loops do not wait for their accumulator


def compute_layer_norm(inputs: Tensor, weight: Tensor, bias: Tensor, epsilon: float) -> Tensor:
    """Normalize the last dimension of `inputs`. `weight` and `bias` are contiguous and in float32."""
    size = inputs.shape[-1]
    if size % SIZE_MULTIPLE or not weight.shape == bias.shape == (size,):
        raise ValueError(
            f"inputs has {size} channels, which must equal {weight.numel()} and be whole vectors"
        )
    outputs = torch.empty(inputs.shape, dtype=torch.float32)
    _normalize_row.run_tasks(
        outputs.numel() // size, inputs.float().contiguous(), weight, bias, outputs, size, epsilon=epsilon
    )
    return outputs


@Kernel
def _normalize_row(
    builder: KernelBuilder,
    row: Value,
    inputs: Pointer,
    weight: Pointer,
    bias: Pointer,
    outputs: Pointer,
    size: Value,
    *,
    epsilon: float,
) -> None:
    inputs += row * size
    outputs += row * size
    step = _VECTORS_PER_ITERATION * builder.lane_count
    sums, squares = (
        builder.create_variable(builder.create_constant(FLOAT32, 0.0).broadcast()) for _ in range(2)
    )
    with builder.loop(0, size, step) as column:
        first, *others = (inputs + column).load_vectors(step)
        sums.store(sums.load() + sum(others, first))
    mean = sums.load().reduce_sum() / size.to_float()
    with builder.loop(0, size, step) as column:
        first, *others = (
            (vector - mean) * (vector - mean) for vector in (inputs + column).load_vectors(step)
        )
        squares.store(squares.load() + sum(others, first))
    variance = squares.load().reduce_sum() / size.to_float()
    factor = builder.call("llvm.sqrt", FLOAT32, variance + epsilon).reciprocal()
    with builder.loop(0, size, builder.lane_count) as column:
        (inputs + size + column).prefetch()  # the next row
        normalized = ((inputs + column).load_vector() - mean) * factor
        (outputs + column).store(normalized * (weight + column).load_vector() + (bias + column).load_vector())
