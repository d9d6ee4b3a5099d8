"""A fused implementation of the convolutional feature encoder of wav2vec2 and HuBERT."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from earmark.kernels.jit.linear import pack_weights
from earmark.kernels.layers import ChannelsLastConv1d, IntegerConv1d, IntegerLinear, apply_layer
from earmark.kernels.quantization import get_activation_dtype
from earmark.transcript import ComputeType

# Output frames per chunk, by device type. A whole clip's activations take 100 MB, which the CPU
# allocator would map anew for every clip.
FRAMES_PER_CHUNK = {"cpu": 48, "cuda": 256}
VARIANCE_EPSILON = 1e-7  # that of Wav2Vec2FeatureExtractor


def standardize_rows(waveforms: Tensor, sample_counts: Tensor) -> Tensor:
    """Give each row zero mean and unit variance over its own samples, and keep its padding zero."""
    counts = sample_counts[:, None]
    valid_mask = torch.arange(waveforms.shape[1], device=waveforms.device) < counts
    centered = (waveforms - waveforms.sum(dim=1, keepdim=True) / counts) * valid_mask
    return centered * (centered.square().sum(dim=1, keepdim=True) / counts + VARIANCE_EPSILON).rsqrt()


class FusedFeatureEncoder(nn.Module):
    """The feature encoder of a checkpoint with group norm, whose statistics must exclude padding."""

    def __init__(self, feature_extractor: Any, compute_type: ComputeType) -> None:
        """Convert `feature_extractor`, the stock convolutional module, to `compute_type`."""
        super().__init__()
        first_layer, *other_layers = feature_extractor.conv_layers
        self.first_conv = first_layer.conv
        self.group_norm = first_layer.layer_norm
        self.dtype = get_activation_dtype(compute_type)
        self.use_integers = compute_type == ComputeType.INT8
        self.other_convs = nn.ModuleList(
            IntegerConv1d(layer.conv, IntegerConv1d.pack_conv_weights(layer.conv))
            if self.use_integers
            else ChannelsLastConv1d(layer.conv, self.dtype)
            for layer in other_layers
        )
        # Both describe one output frame, in frames of the first layer.
        self.receptive_field: int = 1
        self.stride: int = 1
        for layer in other_layers:
            self.receptive_field += (layer.conv.kernel_size[0] - 1) * self.stride
            self.stride *= layer.conv.stride[0]

    @staticmethod
    def supports_config(config: Any) -> bool:
        """Return whether the transformers `config` describes a feature encoder that can be fused."""
        return bool(
            config.model_type in ("wav2vec2", "hubert")
            and not getattr(config, "add_adapter", False)
            and config.feat_extract_norm == "group"
            and config.feat_extract_activation == "gelu"
        )

    def count_output_frames(self, sample_count: int) -> int:
        """Return the number of frames for a clip of `sample_count` samples."""
        return (self._count_windows(sample_count) - self.receptive_field) // self.stride + 1

    def encode_padded(self, waveforms: Tensor, sample_counts: Tensor) -> Tensor:
        """Return features shaped (batch, frames, channels), without waiting for the device.

        `waveforms` is shaped (batch, samples). Frames after a row's `sample_counts` are undefined.
        """
        windows, filters, bias = self._fold_group_norm(waveforms, sample_counts)
        chunk_frames = FRAMES_PER_CHUNK[windows.device.type]
        chunk_windows = (chunk_frames - 1) * self.stride + self.receptive_field
        apply_first_layer = self._create_first_layer(filters, bias)
        outputs = []
        for start in range(0, windows.shape[1] - self.receptive_field + 1, chunk_frames * self.stride):
            activations = apply_first_layer(windows[:, start : start + chunk_windows]).mT
            for conv in self.other_convs:
                activations = apply_layer(conv, activations, "gelu")
            outputs.append(activations.mT)
        return torch.cat(outputs, dim=1)

    def _create_first_layer(self, filters: Tensor, bias: Tensor) -> Callable[[Tensor], Tensor]:
        """Return a function that applies each clip's `filters`, `bias` and GELU to a batch of windows."""
        if self.use_integers and len(filters) == 1:
            layer = IntegerLinear(pack_weights(filters[0], bias, torch.int16), len(bias))
            return partial(layer.forward, activation="gelu")
        return lambda windows: torch.ops.aten.gelu_(torch.baddbmm(bias, windows, filters.mT))

    def _count_windows[Count: (int, Tensor)](self, sample_count: Count) -> Count:
        window_count: Count = (sample_count - self.first_conv.kernel_size[0]) // self.first_conv.stride[0] + 1
        return window_count

    def _fold_group_norm(self, waveforms: Tensor, sample_counts: Tensor) -> list[Tensor]:
        """Return the windows, filters and bias whose product is the first convolution and its group norm.

        The variance of each filter's output follows from the covariance of the clip's windows.
        """
        kernel_size = self.first_conv.kernel_size[0]
        windows = waveforms.unfold(1, kernel_size, self.first_conv.stride[0]).double()
        window_counts = self._count_windows(sample_counts)[:, None, None]
        valid_mask = torch.arange(windows.shape[1], device=windows.device)[:, None] < window_counts
        means = (windows * valid_mask).sum(dim=1, keepdim=True) / window_counts
        windows = (windows - means) * valid_mask
        identity = torch.eye(kernel_size, dtype=windows.dtype, device=windows.device)
        covariance = windows.mT @ windows / window_counts
        cholesky_factor = torch.linalg.cholesky_ex(covariance + 1e-10 * identity).L
        # Without whitening, the rounding error of a loud band would mask faint bands that the norm amplifies.
        whitened = windows @ torch.linalg.solve_triangular(cholesky_factor, identity, upper=False).mT
        filters = self.first_conv.weight[:, 0].double() @ cholesky_factor
        variances = filters.square().sum(dim=2)
        filters *= (self.group_norm.weight * (variances + self.group_norm.eps).rsqrt())[..., None]
        return [tensor.to(self.dtype) for tensor in (whitened, filters, self.group_norm.bias)]
