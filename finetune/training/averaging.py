"""A running average of the weights. It has less noise than the last step's, so it is what dev scores."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor

Weights = dict[str, Tensor]

# Step t has a weight proportional to t ** 7, so the average lags by a ninth of the run, whatever its length.
AVERAGING_EXPONENT = 8
UPDATE_INTERVAL_STEPS = 8
OFFLOADED_UPDATE_INTERVAL_STEPS = 64  # each update then copies all weights from the GPU


def copy_weights(weights: Mapping[str, Tensor], device: torch.device | str = "cpu") -> Weights:
    """Copy `weights` to `device`."""
    return {name: tensor.detach().to(device, copy=True) for name, tensor in weights.items()}


@torch.no_grad()
def load_weights(parameters: Mapping[str, Tensor], weights: Mapping[str, Tensor]) -> None:
    """Copy `weights` into `parameters` in place, which keeps CUDA graphs valid."""
    for name, tensor in weights.items():
        parameters[name].copy_(tensor)


class WeightAverage:
    """The polynomial-decay average of `parameters` up to `step`, stored in `weights`."""

    def __init__(self, parameters: Mapping[str, Tensor], device: torch.device) -> None:
        self._parameters, self._device = parameters, device
        is_offloaded = next(iter(parameters.values())).device.type != device.type
        self.interval_steps = OFFLOADED_UPDATE_INTERVAL_STEPS if is_offloaded else UPDATE_INTERVAL_STEPS
        self.weights: Weights = {}
        self.step = 0

    def restore_average(self, weights: Weights, step: int) -> None:
        """Continue from the average `weights` up to `step`. Empty `weights` start a new average."""
        self.weights, self.step = copy_weights(weights, self._device), step

    @torch.no_grad()
    def update_average(self, step: int) -> None:
        """Add the present parameters, which stand for all steps since the last update."""
        if not self.weights:
            self.weights = copy_weights(self._parameters, self._device)
        else:
            fraction = 1 - (self.step / step) ** AVERAGING_EXPONENT
            for name, average in self.weights.items():
                average.lerp_(self._parameters[name].to(self._device), fraction)
        self.step = step

    @contextmanager
    def use_average(self) -> Iterator[None]:
        """Put the average into the parameters for the duration of the block."""
        self._swap_weights()
        try:
            yield
        finally:
            self._swap_weights()

    @torch.no_grad()
    def _swap_weights(self) -> None:
        for name, average in self.weights.items():
            present = self._parameters[name].to(self._device, copy=True)
            self._parameters[name].copy_(average)
            average.copy_(present)
