"""Matrix products through oneDNN, in float32."""

from typing import Any

import torch
from torch import Tensor, nn

from earmark.kernels.device import defer_parameters, get_cpu_features

TYPICAL_INPUT_ROWS = 256  # oneDNN selects a weight layout for this input size
NO_POST_OP: tuple[Any, ...] = ("none", [], "")


class OneDnnLinear(nn.Linear):
    """A float32 linear layer that uses oneDNN. On AMD, torch's default backend leaves AVX-512 unused."""

    def __init__(self, linear: nn.Linear) -> None:
        """Share the parameters of `linear`, which preserves weight tying."""
        with defer_parameters():
            super().__init__(linear.in_features, linear.out_features, bias=linear.bias is not None)
        self.weight = linear.weight
        self.bias = linear.bias
        self.train(linear.training)

    def forward(self, inputs: Tensor) -> Tensor:
        """Apply the layer. The oneDNN operator supports neither gradients nor autocast."""
        if not inputs.is_cpu or torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"):
            return super().forward(inputs)
        outputs: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, self.weight, self.bias, *NO_POST_OP)
        return outputs


def replace_linear_layers(network: nn.Module) -> None:
    """Replace each nn.Linear in `network` with a OneDnnLinear, if the CPU has AVX-512."""
    if not get_cpu_features().has_avx512:
        return
    for name, module in list(network.named_modules()):
        if type(module) is nn.Linear:
            network.set_submodule(name, OneDnnLinear(module))
