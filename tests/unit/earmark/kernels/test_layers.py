import pytest
import torch
from torch import nn

from earmark.kernels.layers import IntegerConv1d, IntegerLinear, KernelLayerNorm, apply_layer
from earmark.kernels.quantization import convert_precision
from earmark.transcript import ComputeType

pytestmark = pytest.mark.usefixtures("instruction_set")


def convert_to_int8(layer):
    return convert_precision(nn.Sequential(layer.requires_grad_(False)), ComputeType.INT8)[0]


def compute_relative_error(actual, expected):
    assert actual.shape == expected.shape
    return (actual - expected).norm() / expected.norm()


@pytest.mark.parametrize("activation", [None, "gelu", "relu", "silu"])
def test_int8_linear_matches_float_for_sizes_that_need_padding(activation):
    layer = nn.Linear(100, 70)
    converted = convert_to_int8(layer)
    assert isinstance(converted, IntegerLinear)
    for row_count in (1, 5, 13, 3001):  # the last needs several blocks
        inputs = torch.randn(1, row_count, 100) * torch.logspace(0, 3, row_count)[:, None]
        residual = torch.randn(1, row_count, 70)
        actual, expected = (
            apply_layer(module, inputs, activation, residual) for module in (converted, layer)
        )
        assert compute_relative_error(actual, expected) < 0.02


def test_int8_linear_returns_bias_for_zero_rows():
    layer = nn.Linear(64, 64)
    torch.testing.assert_close(convert_to_int8(layer)(torch.zeros(2, 64)), layer.bias.expand(2, 64))


def test_int8_linear_does_not_depend_on_other_rows_or_thread_count():
    converted = convert_to_int8(nn.Linear(64, 200))
    inputs = torch.randn(50, 64)
    expected = torch.stack([converted(row) for row in inputs])
    thread_count = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        assert torch.equal(converted(inputs), expected)
    finally:
        torch.set_num_threads(thread_count)


def test_int8_linear_rejects_wrong_input_size():
    with pytest.raises(ValueError, match="inputs has 32 columns"):
        convert_to_int8(nn.Linear(64, 64))(torch.zeros(1, 32))


@pytest.mark.parametrize("kernel_size", [1, 3])
def test_integer_convolution_does_not_overflow_at_full_scale(kernel_size):
    layer = nn.Conv1d(2048, 2, kernel_size)
    nn.init.ones_(layer.weight)
    inputs = torch.ones(1, 2048, 3)
    inputs[:, 0] = 0
    assert compute_relative_error(convert_to_int8(layer)(inputs), layer(inputs)) < 0.01


@pytest.mark.parametrize(("kernel_size", "stride", "padding"), [(3, 2, 0), (5, 2, 2), (2, 2, 0)])
def test_int16_convolution_matches_float(kernel_size, stride, padding):
    layer = nn.Conv1d(16, 24, kernel_size, stride, padding)
    converted = convert_to_int8(layer)
    assert isinstance(converted, IntegerConv1d)
    inputs = torch.randn(2, 16, 41)
    assert (
        compute_relative_error(*(apply_layer(module, inputs, "gelu") for module in (converted, layer))) < 2e-3
    )


def test_layer_norm_kernel_matches_torch_for_rows_with_large_mean():
    layer = nn.LayerNorm(192)
    nn.init.normal_(layer.weight)
    nn.init.normal_(layer.bias)
    converted = convert_to_int8(layer)
    assert isinstance(converted, KernelLayerNorm)
    inputs = (torch.randn(2, 192, 5) + 100).mT
    torch.testing.assert_close(converted(inputs), layer(inputs), atol=1e-4, rtol=0)


def test_int8_linear_keeps_precision_beside_outlier_channel():
    layer = nn.Linear(512, 64, bias=False).requires_grad_(False)
    layer.weight[:, 0] = 0
    inputs = torch.randn(20, 512)
    inputs[:, 0] = 100
    # Without the Hadamard transform, the step of 100 / 255 alone gives an error of 0.11.
    assert compute_relative_error(convert_to_int8(layer)(inputs), layer(inputs)) < 0.09
