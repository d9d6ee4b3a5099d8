"""Conversion of a floating-point network to int8, bf16 or fp16 layers, for inference."""

import copy
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from earmark.kernels.jit.linear import PackedWeights, pack_weights
from earmark.kernels.layers import (
    ChannelsLastConv1d,
    HalfPrecisionLinear,
    IntegerConv1d,
    IntegerLinear,
    KernelLayerNorm,
)
from earmark.transcript import ComputeType

type NamedTensors = dict[str, Tensor]
# Returns the result of its argument, or an equal result that it stored earlier.
type TensorMemoizer = Callable[[Callable[[], NamedTensors]], NamedTensors]


@torch.no_grad()
def convert_precision[Network: nn.Module](
    network: Network,
    compute_type: ComputeType,
    excluded_modules: Iterable[nn.Module] = (),
    memoize_tensors: TensorMemoizer | None = None,
) -> Network:
    """Return a copy of `network` that computes in `compute_type`. `excluded_modules` stay in float32.

    The copy shares no tensor, because a single one would keep the whole checkpoint file memory-mapped.
    For float32, `network` itself is returned. `memoize_tensors` supplies the int8 weights.
    """
    if compute_type == ComputeType.FLOAT32:
        return network
    dtype = get_activation_dtype(compute_type)
    excluded_ids = {id(module) for root in excluded_modules for module in root.modules()}
    layers = {
        name: module
        for name, module in network.named_modules()
        if isinstance(module, nn.Linear | nn.Conv1d) and id(module) not in excluded_ids
    }
    other_tensors = {
        name: (tensor, torch.float32 if id(module) in excluded_ids else dtype)
        for module_name, module in network.named_modules()
        if module_name not in layers
        for name, tensor in _iter_direct_tensors(module, module_name)
    }

    def convert_tensors() -> NamedTensors:
        tensors = {name: tensor.to(target, copy=True) for name, (tensor, target) in other_tensors.items()}
        return tensors | (_quantize_layers(layers) if compute_type == ComputeType.INT8 else {})

    if memoize_tensors and compute_type == ComputeType.INT8:
        tensors = memoize_tensors(convert_tensors)
    else:
        tensors = convert_tensors()
    # Entries in the memo make deepcopy substitute the converted layers and tensors.
    memo: dict[int, Any] = {
        id(layer): _convert_layer(layer, name, tensors, dtype) for name, layer in layers.items()
    }
    for name, (tensor, _) in other_tensors.items():
        is_parameter = isinstance(tensor, nn.Parameter)
        memo[id(tensor)] = nn.Parameter(tensors[name], requires_grad=False) if is_parameter else tensors[name]
    for name, module in network.named_modules():
        if compute_type == ComputeType.INT8 and KernelLayerNorm.supports_module(module):
            memo[id(module)] = KernelLayerNorm(tensors[f"{name}.weight"], tensors[f"{name}.bias"], module.eps)
    return copy.deepcopy(network, memo)


def get_activation_dtype(compute_type: ComputeType) -> torch.dtype:
    """Return the dtype of the tensors between the layers of a `compute_type` network."""
    return {ComputeType.FP16: torch.float16, ComputeType.BF16: torch.bfloat16}.get(
        compute_type, torch.float32
    )


def count_float32_bytes(network: nn.Module) -> int:
    """Return the size that the parameters of `network` have in float32."""
    return torch.float32.itemsize * sum(parameter.numel() for parameter in network.parameters())


def _iter_direct_tensors(module: nn.Module, module_name: str) -> Iterator[tuple[str, Tensor]]:
    yield from module.named_parameters(module_name, recurse=False)
    yield from module.named_buffers(module_name, recurse=False)


def _quantize_layers(layers: dict[str, nn.Linear | nn.Conv1d]) -> NamedTensors:
    """Return the fields of the PackedWeights of those `layers` that have an integer implementation."""
    tensors: NamedTensors = {}
    for name, layer in layers.items():
        if isinstance(layer, nn.Linear):
            weights = pack_weights(layer.weight, layer.bias, torch.int8)
        elif IntegerConv1d.supports_conv(layer):
            weights = IntegerConv1d.pack_conv_weights(layer)
        else:
            continue
        tensors |= {f"{name}.{field}": tensor for field, tensor in weights._asdict().items()}
    return tensors


def _convert_layer(
    layer: nn.Linear | nn.Conv1d, name: str, tensors: NamedTensors, dtype: torch.dtype
) -> nn.Module:
    if f"{name}.panels" in tensors:
        weights = PackedWeights(*(tensors[f"{name}.{field}"] for field in PackedWeights._fields))
        if isinstance(layer, nn.Linear):
            return IntegerLinear(weights, layer.out_features)
        return IntegerConv1d(layer, weights)
    if isinstance(layer, nn.Linear):
        return HalfPrecisionLinear(layer.weight, layer.bias, dtype)
    return ChannelsLastConv1d(layer, dtype)
