"""CUDA graphs of a forward and a backward pass. They need no compiler, unlike `torch.compile`."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

Network = Callable[..., Tensor]


class CapturedPass:
    """The forward and the backward graph for one shape. The backward graph adds to each `.grad` in place."""

    def __init__(
        self, network: Network, inputs: Sequence[Tensor], stream: torch.cuda.Stream, pool: tuple[int, int]
    ) -> None:
        self._inputs = [tensor.clone() for tensor in inputs]
        self._forward, self._backward = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        # A cached cast would be made once, and never follow the weights.
        autocast = torch.autocast(
            "cuda", torch.get_autocast_dtype("cuda"), torch.is_autocast_enabled("cuda"), cache_enabled=False
        )
        # The data loader's thread allocates pinned memory meanwhile, which the default mode forbids.
        with torch.cuda.graph(self._forward, pool, stream, "thread_local"), autocast:  # type: ignore[arg-type]
            output = network(*self._inputs)
        self._output, self._output_gradient = output.detach(), torch.zeros_like(output)
        no_autocast = torch.autocast("cuda", enabled=False)
        with torch.cuda.graph(self._backward, pool, stream, "thread_local"), no_autocast:  # type: ignore[arg-type]
            output.backward(self._output_gradient)

    def replay_forward(self, inputs: Sequence[Tensor]) -> Tensor:
        """Replay the forward graph. Backpropagating to the result replays the backward graph."""
        for static_input, tensor in zip(self._inputs, inputs, strict=True):
            static_input.copy_(tensor)
        self._forward.replay()
        output = self._output.detach().requires_grad_()
        output.register_hook(self._replay_backward)
        return output

    def _replay_backward(self, gradient: Tensor) -> None:
        self._output_gradient.copy_(gradient)
        self._backward.replay()


class CudaGraphCache:
    """Replays a network for recurring shapes, as launching its kernels takes longer than running them.

    All graphs share one memory pool, so each forward pass must be followed by its own backward pass.
    """

    def __init__(self) -> None:
        self._passes: dict[tuple[torch.Size, ...], CapturedPass | None] = {}
        self._stream = torch.cuda.Stream()
        self._pool = torch.cuda.graph_pool_handle()

    def run_network(self, network: Network, *inputs: Tensor) -> Tensor:
        """Return `network(*inputs)`. A shape runs eagerly the first time, which also lets cuDNN plan it."""
        shapes = tuple(tensor.shape for tensor in inputs)
        if shapes not in self._passes:
            self._passes[shapes] = None
            return network(*inputs)
        captured = self._passes[shapes] or CapturedPass(network, inputs, self._stream, self._pool)
        self._passes[shapes] = captured
        return captured.replay_forward(inputs)
