"""Whisper's encoder pass, with optional subsampling of the padding in its 30 s window."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from earmark.audio.samples import SAMPLE_RATE, Waveform
from earmark.kernels.attention import compute_self_attention
from earmark.kernels.layers import IntegerLinear, apply_layer

WINDOW_SAMPLES = 30 * SAMPLE_RATE
ENCODER_FRAME_SAMPLES = 320
WINDOW_FRAMES = WINDOW_SAMPLES // ENCODER_FRAME_SAMPLES
DENSE_PADDING_FRAMES = 50  # the padding directly after the speech is not subsampled
PADDING_STRIDE = 16  # after that, one frame represents this many
MAX_FP16_STATE = torch.finfo(torch.float16).max - 1000  # the limit that transformers applies


class EncoderOutput(NamedTuple):
    """The encoder frames of a batch."""

    hidden_states: Tensor  # (batch, frames, hidden size)
    attention_bias: Tensor  # (batch, frames): the log of the number of window frames that each represents


def run_encoder(
    encoder: Any,
    feature_extractor: Any,
    clips: Sequence[Waveform],
    device: torch.device,
    subsample_padding: bool,
) -> EncoderOutput:
    """Encode `clips` with the transformers `encoder`, over the whole window unless `subsample_padding`."""
    dense_frames = WINDOW_FRAMES
    if subsample_padding:
        speech_frames = max(len(clip) for clip in clips) // ENCODER_FRAME_SAMPLES
        dense_frames = min(WINDOW_FRAMES, speech_frames + DENSE_PADDING_FRAMES)
    with torch.autocast(device.type, enabled=False):
        features = feature_extractor(
            list(clips),
            sampling_rate=SAMPLE_RATE,
            max_length=dense_frames * ENCODER_FRAME_SAMPLES,
            device=str(device),
            return_tensors="pt",
        ).input_features
    frames = apply_layer(encoder.conv2, apply_layer(encoder.conv1, features.to(device), "gelu"), "gelu").mT

    sparse_positions = range(dense_frames + PADDING_STRIDE // 2, WINDOW_FRAMES, PADDING_STRIDE)
    positions = torch.tensor([*range(dense_frames), *sparse_positions], device=device)
    is_subsampled = dense_frames < WINDOW_FRAMES
    source_indices = positions
    if is_subsampled:
        # Padding frames are identical until positions are added, except the last one computed, which
        # has the convolutions' edge effect. The frame before it therefore replaces all later frames.
        source_indices = positions.clamp(max=dense_frames - 2)
    hidden_states = frames[:, source_indices] + encoder.embed_positions.weight[positions]
    attention_bias = torch.where(positions >= dense_frames, math.log(PADDING_STRIDE), 0.0)
    attention_bias = attention_bias.to(hidden_states.dtype)
    attention_mask = attention_bias[None] if is_subsampled else None
    for layer in encoder.layers:
        hidden_states = _apply_encoder_layer(layer, hidden_states, attention_mask)
    return EncoderOutput(encoder.layer_norm(hidden_states), attention_bias.expand(len(clips), -1))


def add_feed_forward(layer: Any, states: Tensor) -> Tensor:
    """Return `states` plus the feed-forward branch of the transformers encoder or decoder `layer`."""
    normalized = layer.final_layer_norm(states)
    if layer.self_attn.config.activation_function == "gelu":
        activations = apply_layer(layer.fc1, normalized, "gelu")
    else:
        activations = layer.activation_fn(layer.fc1(normalized))
    return apply_layer(layer.fc2, activations, residual=states)


def _apply_encoder_layer(layer: Any, states: Tensor, attention_mask: Tensor | None) -> Tensor:
    attention, normalized = layer.self_attn, layer.self_attn_layer_norm(states)
    context = compute_self_attention(
        [attention.q_proj(normalized), attention.k_proj(normalized), attention.v_proj(normalized)],
        attention.num_heads,
        attention_mask,
        use_integers=isinstance(attention.q_proj, IntegerLinear),
    )
    states = add_feed_forward(layer, apply_layer(attention.out_proj, context, residual=states))
    return states.clamp(-MAX_FP16_STATE, MAX_FP16_STATE) if states.dtype == torch.float16 else states
