"""The GigaAM network. Attribute names are the keys of the published checkpoints and must not change."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from earmark.kernels.attention import compute_self_attention
from earmark.kernels.layers import IntegerLinear, apply_layer

FFT_SAMPLES = 320  # also the minimum input length
HOP_SAMPLES = 160
MEL_BAND_COUNT = 64
SUBSAMPLING_FACTOR = 4
ATTENTION_HEAD_COUNT = 16
KERNEL_SIZE = 5
ROTARY_BASE = 5000  # not the usual 10000


def count_output_frames(sample_count: int) -> int:
    """Return the number of encoder frames for a clip of `sample_count` samples."""
    feature_frames = (sample_count - FFT_SAMPLES) // HOP_SAMPLES + 1
    return math.ceil(feature_frames / SUBSAMPLING_FACTOR)


def _create_valid_mask(frame_counts: Tensor, padded_length: int) -> Tensor:
    """Return a mask shaped (batch, padded_length) that is false for padding frames."""
    return torch.arange(padded_length, device=frame_counts.device) < frame_counts[:, None]


def _create_buffer_module(buffer_name: str, *shape: int) -> nn.Module:
    module = nn.Module()
    module.register_buffer(buffer_name, torch.empty(shape))
    return module


class LogMelSpectrogram(nn.Module):
    """Log-mel features, computed with the checkpoint's own window and filterbank."""

    def __init__(self) -> None:
        """Create the buffers that the checkpoint fills."""
        super().__init__()
        self.spectrogram = _create_buffer_module("window", FFT_SAMPLES)
        self.mel_scale = _create_buffer_module("fb", FFT_SAMPLES // 2 + 1, MEL_BAND_COUNT)

    def forward(self, waveforms: Tensor) -> Tensor:
        """Return features shaped (batch, mel bands, frames)."""
        window = self.spectrogram.get_buffer("window")
        stft = torch.stft(
            waveforms, FFT_SAMPLES, HOP_SAMPLES, window=window, center=False, return_complex=True
        )
        power = stft.abs() ** 2
        return (self.mel_scale.get_buffer("fb").T @ power).clamp(1e-9, 1e9).log()


class ConvSubsampling(nn.Module):
    """Two strided convolutions that reduce the frame rate by SUBSAMPLING_FACTOR."""

    def __init__(self, hidden_size: int) -> None:
        """Create the convolutions, with `hidden_size` output channels."""
        super().__init__()
        self.conv = nn.ModuleDict(
            {
                "0": nn.Conv1d(MEL_BAND_COUNT, hidden_size, KERNEL_SIZE, stride=2, padding=KERNEL_SIZE // 2),
                "2": nn.Conv1d(hidden_size, hidden_size, KERNEL_SIZE, stride=2, padding=KERNEL_SIZE // 2),
            }
        )

    def forward(self, features: Tensor, frame_counts: Tensor) -> tuple[Tensor, Tensor]:
        """Return hidden states shaped (batch, frames, hidden size), and the new frame counts."""
        for conv in self.conv.values():
            # Unless padding is zeroed, the last frames of a clip depend on the other clips in its batch.
            valid_mask = _create_valid_mask(frame_counts, features.shape[-1])
            features = apply_layer(conv, features * valid_mask[:, None], "relu")
            frame_counts = (frame_counts + 1) // 2
        return features.transpose(1, 2), frame_counts


class FeedForward(nn.Module):
    """The position-wise feed-forward module."""

    def __init__(self, hidden_size: int) -> None:
        """Create two linear layers with an inner size of four times `hidden_size`."""
        super().__init__()
        self.linear1 = nn.Linear(hidden_size, 4 * hidden_size)
        self.linear2 = nn.Linear(4 * hidden_size, hidden_size)

    def forward(self, hidden_states: Tensor) -> Tensor:
        """Transform each frame of `hidden_states`."""
        outputs: Tensor = self.linear2(apply_layer(self.linear1, hidden_states, "silu"))
        return outputs


class RotarySelfAttention(nn.Module):
    """Multi-head self-attention with rotary position embeddings."""

    def __init__(self, hidden_size: int) -> None:
        """Create the query, key, value and output projections."""
        super().__init__()
        self.linear_q = nn.Linear(hidden_size, hidden_size)
        self.linear_k = nn.Linear(hidden_size, hidden_size)
        self.linear_v = nn.Linear(hidden_size, hidden_size)
        self.linear_out = nn.Linear(hidden_size, hidden_size)

    def forward(self, hidden_states: Tensor, valid_mask: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        """Attend to the frames in `valid_mask`. `cos` and `sin` are the rotary factors of each channel."""
        # GigaAM rotates the layer's input, before the query and key projections.
        low, high = hidden_states.unflatten(-1, (ATTENTION_HEAD_COUNT, -1)).chunk(2, dim=-1)
        rotated = torch.addcmul(hidden_states * cos, torch.cat([high, low], dim=-1).flatten(2), sin)
        context = compute_self_attention(
            [self.linear_q(rotated), self.linear_k(rotated), self.linear_v(hidden_states)],
            ATTENTION_HEAD_COUNT,
            valid_mask,
            use_integers=isinstance(self.linear_q, IntegerLinear),
        )
        outputs: Tensor = self.linear_out(context)
        return outputs


class ConvolutionModule(nn.Module):
    """The Conformer convolution module."""

    def __init__(self, hidden_size: int) -> None:
        """Create the pointwise and depthwise convolutions over `hidden_size` channels."""
        super().__init__()
        self.pointwise_conv1 = nn.Conv1d(hidden_size, 2 * hidden_size, 1)
        self.depthwise_conv = nn.Conv1d(
            hidden_size, hidden_size, KERNEL_SIZE, padding=KERNEL_SIZE // 2, groups=hidden_size
        )
        self.batch_norm = nn.LayerNorm(hidden_size)  # a layer norm, despite the checkpoint's key
        self.pointwise_conv2 = nn.Conv1d(hidden_size, hidden_size, 1)

    def forward(self, hidden_states: Tensor, valid_mask: Tensor) -> Tensor:
        """Convolve `hidden_states` over time, with the frames outside `valid_mask` zeroed."""
        gated = functional.glu(self.pointwise_conv1(hidden_states.transpose(1, 2)), dim=1)
        convolved = self.depthwise_conv(gated * valid_mask[:, None]).transpose(1, 2)
        activations = functional.silu(self.batch_norm(convolved))
        outputs: Tensor = self.pointwise_conv2(activations.transpose(1, 2))
        return outputs.transpose(1, 2)


class ConformerLayer(nn.Module):
    """One Conformer block: feed-forward, attention, convolution and feed-forward."""

    def __init__(self, hidden_size: int) -> None:
        """Create the four modules and their layer norms."""
        super().__init__()
        self.norm_feed_forward1 = nn.LayerNorm(hidden_size)
        self.feed_forward1 = FeedForward(hidden_size)
        self.norm_self_att = nn.LayerNorm(hidden_size)
        self.self_attn = RotarySelfAttention(hidden_size)
        self.norm_conv = nn.LayerNorm(hidden_size)
        self.conv = ConvolutionModule(hidden_size)
        self.norm_feed_forward2 = nn.LayerNorm(hidden_size)
        self.feed_forward2 = FeedForward(hidden_size)
        self.norm_out = nn.LayerNorm(hidden_size)

    def forward(self, states: Tensor, valid_mask: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        """Transform `states`, shaped (batch, frames, hidden size)."""
        states = states.add(self.feed_forward1(self.norm_feed_forward1(states)), alpha=0.5)
        states = states + self.self_attn(self.norm_self_att(states), valid_mask, cos, sin)
        states = states + self.conv(self.norm_conv(states), valid_mask)
        states = states.add(self.feed_forward2(self.norm_feed_forward2(states)), alpha=0.5)
        outputs: Tensor = self.norm_out(states)
        return outputs


class ConformerEncoder(nn.Module):
    """Subsampling followed by a stack of Conformer layers."""

    def __init__(self, layer_count: int, hidden_size: int) -> None:
        """Create `layer_count` layers of `hidden_size` channels."""
        super().__init__()
        self.pre_encode = ConvSubsampling(hidden_size)
        self.layers = nn.ModuleList(ConformerLayer(hidden_size) for _ in range(layer_count))

    def forward(self, features: Tensor, frame_counts: Tensor) -> tuple[Tensor, Tensor]:
        """Return hidden states shaped (batch, frames, hidden size), and each clip's frame count."""
        hidden_states, frame_counts = self.pre_encode(features, frame_counts)
        _, padded_length, hidden_size = hidden_states.shape
        pair_count = hidden_size // ATTENTION_HEAD_COUNT // 2
        frequencies = ROTARY_BASE ** (-torch.arange(pair_count, device=hidden_states.device) / pair_count)
        angles = torch.arange(padded_length, device=hidden_states.device)[:, None] * frequencies
        cos = angles.cos().repeat(1, 2 * ATTENTION_HEAD_COUNT).to(hidden_states.dtype)
        sin = (
            torch.cat([-angles.sin(), angles.sin()], dim=1)
            .repeat(1, ATTENTION_HEAD_COUNT)
            .to(hidden_states.dtype)
        )
        valid_mask = _create_valid_mask(frame_counts, padded_length)
        for layer in self.layers:
            hidden_states = layer(hidden_states, valid_mask, cos, sin)
        return hidden_states, frame_counts


class Conformer(nn.Module):
    """The complete network, from waveforms to CTC log-probabilities."""

    def __init__(self, layer_count: int, hidden_size: int, class_count: int) -> None:
        """Create the network. `class_count` includes the blank."""
        super().__init__()
        self.preprocessor = nn.ModuleDict({"featurizer": nn.Sequential(LogMelSpectrogram())})
        self.augment: nn.Module = nn.Identity()  # training replaces it with SpecAugment
        self.encoder = ConformerEncoder(layer_count, hidden_size)
        self.head = nn.ModuleDict({"decoder_layers": nn.Sequential(nn.Conv1d(hidden_size, class_count, 1))})

    def forward(self, waveforms: Tensor, sample_counts: Tensor) -> tuple[Tensor, Tensor]:
        """Return log-probabilities shaped (batch, frames, classes), and each clip's frame count."""
        # Only the encoder is numerically safe in half precision.
        with torch.autocast(waveforms.device.type, enabled=False):
            features = self.augment(self.preprocessor["featurizer"](waveforms))
        feature_frame_counts = (sample_counts - FFT_SAMPLES) // HOP_SAMPLES + 1
        hidden_states, frame_counts = self.encoder(features, feature_frame_counts)
        with torch.autocast(waveforms.device.type, enabled=False):
            logits = self.head["decoder_layers"](hidden_states.float().transpose(1, 2))
            return logits.transpose(1, 2).log_softmax(dim=-1), frame_counts
