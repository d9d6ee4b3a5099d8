"""Inference layers in integers, bf16 and fp16, and their fusion with the element-wise steps after them."""

from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from earmark.kernels.device import get_cpu_features
from earmark.kernels.jit import layer_norm
from earmark.kernels.jit.linear import PackedWeights, multiply_packed, pack_weights
from earmark.kernels.onednn import NO_POST_OP, TYPICAL_INPUT_ROWS

Activation = Literal["gelu", "relu", "silu"]


def apply_layer(
    layer: nn.Module, inputs: Tensor, activation: Activation | None = None, residual: Tensor | None = None
) -> Tensor:
    """Return `activation(layer(inputs)) + residual`, in one pass if `layer` supports that."""
    if isinstance(layer, IntegerLinear):
        return layer.forward(inputs, activation, residual)
    if isinstance(layer, IntegerConv1d | ChannelsLastConv1d):
        outputs = layer.forward(inputs, activation)
    else:
        outputs = _apply_activation(layer(inputs), activation)
    return outputs if residual is None else residual + outputs


def _apply_activation(inputs: Tensor, activation: Activation | None) -> Tensor:
    return getattr(functional, activation)(inputs) if activation else inputs


class IntegerLinear(nn.Module):
    """A linear layer with int8 or int16 arithmetic, and float32 input and output."""

    def __init__(self, weights: PackedWeights, output_size: int) -> None:
        """Use `weights`, without copying them."""
        super().__init__()
        self.weights = weights
        self.output_size = output_size

    def forward(
        self, inputs: Tensor, activation: Activation | None = None, residual: Tensor | None = None
    ) -> Tensor:
        """Apply the layer to the last dimension of `inputs`, then `activation`, and add `residual`."""
        if residual is not None:
            residual = residual.reshape(-1, self.output_size)
        rows = inputs.reshape(-1, inputs.shape[-1])
        outputs = multiply_packed(rows, self.weights, self.output_size, activation, residual)
        return outputs.view(*inputs.shape[:-1], self.output_size)


class IntegerConv1d(nn.Module):
    """A Conv1d as an IntegerLinear over each window of frames. Its output is channels-last."""

    def __init__(self, conv: Any, weights: PackedWeights) -> None:
        """Take the geometry of the nn.Conv1d `conv`, and the result of `pack_conv_weights` for it."""
        super().__init__()
        self.linear = IntegerLinear(weights, conv.out_channels)
        (self.kernel_size,), (self.stride,), (self.padding,) = conv.kernel_size, conv.stride, conv.padding

    @staticmethod
    def supports_conv(conv: nn.Conv1d) -> bool:
        """Return whether each output frame of `conv` reads one contiguous window of all channels."""
        return conv.groups == 1 and conv.dilation == (1,)

    @staticmethod
    def pack_conv_weights(conv: nn.Conv1d) -> PackedWeights:
        """Quantize `conv`. A kernel over several frames reads audio features, whose range needs int16."""
        dtype = torch.int8 if conv.kernel_size == (1,) else torch.int16
        return pack_weights(conv.weight.mT.flatten(1), conv.bias, dtype)

    def forward(self, inputs: Tensor, activation: Activation | None = None) -> Tensor:
        """Convolve `inputs`, shaped (batch, channels, frames), and apply `activation`."""
        frames, channel_count = inputs.mT, inputs.shape[1]
        if self.padding:
            frames = functional.pad(frames, (0, 0, self.padding, self.padding))
        windows = frames.flatten(1).unfold(1, self.kernel_size * channel_count, self.stride * channel_count)
        return self.linear.forward(windows, activation).mT


class KernelLayerNorm(nn.Module):
    """A faster nn.LayerNorm for the inference of an int8 network."""

    def __init__(self, weight: Tensor, bias: Tensor, epsilon: float) -> None:
        """Use the float32 `weight` and `bias`, without copying them."""
        super().__init__()
        self.weight, self.bias, self.epsilon = weight.contiguous(), bias.contiguous(), epsilon

    @staticmethod
    def supports_module(module: nn.Module) -> bool:
        """Return whether this class can replace `module`."""
        if not isinstance(module, nn.LayerNorm) or module.bias is None:
            return False
        return module.bias.dim() == 1 and len(module.bias) % layer_norm.SIZE_MULTIPLE == 0

    def forward(self, inputs: Tensor) -> Tensor:
        """Normalize the last dimension of `inputs`."""
        return layer_norm.compute_layer_norm(inputs, self.weight, self.bias, self.epsilon)


class HalfPrecisionLinear(nn.Module):
    """A linear layer in bf16 on a CPU, or in fp16 on a GPU."""

    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> None:
        """Convert `weight`, shaped (outputs, inputs), and `bias` to `dtype`."""
        super().__init__()
        self.dtype = dtype
        self.bias = None if bias is None else bias.detach().to(dtype, copy=True)
        self.packed_weight = weight.detach().to(dtype, copy=True)
        if dtype == torch.bfloat16:
            self.packed_weight = torch.ops.mkldnn._reorder_linear_weight(
                self.packed_weight, TYPICAL_INPUT_ROWS
            )

    def forward(self, inputs: Tensor) -> Tensor:
        """Apply the layer to the last dimension of `inputs`."""
        inputs = inputs.to(self.dtype)
        if self.dtype != torch.bfloat16:
            return functional.linear(inputs, self.packed_weight, self.bias)
        outputs: Tensor = torch.ops.mkldnn._linear_pointwise(
            inputs, self.packed_weight, self.bias, *NO_POST_OP
        )
        return outputs


class ChannelsLastConv1d(nn.Module):
    """A floating-point Conv1d whose channels are contiguous in memory, as they are in the adjacent layers."""

    def __init__(self, conv: Any, dtype: torch.dtype) -> None:
        """Convert the nn.Conv1d `conv` to `dtype`."""
        super().__init__()
        self.dtype = dtype
        self.linear = None
        if conv.kernel_size == conv.stride == (1,) and conv.groups == 1:
            self.linear = HalfPrecisionLinear(conv.weight[..., 0], conv.bias, dtype)
            return
        # Only 2D convolutions have a channels-last layout, so a dimension of height 1 is added.
        weight = conv.weight.detach()[:, :, None]
        self.weight = weight.to(dtype, copy=True, memory_format=torch.channels_last)
        self.bias = None if conv.bias is None else conv.bias.detach().to(dtype, copy=True)
        self.geometry: dict[str, Any] = {  # in the order of the oneDNN operator's arguments
            "padding": [0, *conv.padding],
            "stride": [1, *conv.stride],
            "dilation": [1, *conv.dilation],
            "groups": conv.groups,
        }

    def forward(self, inputs: Tensor, activation: Activation | None = None) -> Tensor:
        """Convolve `inputs`, shaped (batch, channels, frames), and apply `activation`."""
        if self.linear is not None:
            return _apply_activation(self.linear.forward(inputs.mT).mT, activation)
        image = inputs.mT.to(self.dtype).contiguous()[:, None].permute(0, 3, 1, 2)
        if activation == "gelu" and image.is_cpu and get_cpu_features().has_onednn:
            fused_outputs: Tensor = torch.ops.mkldnn._convolution_pointwise(
                image, self.weight, self.bias, *self.geometry.values(), "gelu", [], "none"
            )
            return fused_outputs.squeeze(2)
        outputs = functional.conv2d(image, self.weight, self.bias, **self.geometry)[:, :, 0]
        return _apply_activation(outputs, activation)
