"""The wav2vec2 and HuBERT CTC network, for inference. Attribute names are the keys of transformers."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from earmark.kernels.attention import compute_self_attention
from earmark.kernels.device import defer_parameters
from earmark.kernels.feature_encoder import FusedFeatureEncoder
from earmark.kernels.layers import IntegerLinear, apply_layer
from earmark.kernels.onednn import replace_linear_layers
from earmark.kernels.quantization import TensorMemoizer, convert_precision
from earmark.transcript import ComputeType

TRAINING_ONLY_PARAMETER = "masked_spec_embed"
_POSITION_CONV = "encoder.pos_conv_embed.conv"
# The magnitude and the direction of its weight norm, as torch named them before and since version 2.1.
_WEIGHT_NORM_NAMES = (
    ("weight_g", "weight_v"),
    ("parametrizations.weight.original0", "parametrizations.weight.original1"),
)


def _create_namespace(**children: nn.Module) -> Any:
    return nn.ModuleDict(children)


class EncoderLayer(nn.Module):
    """One Transformer layer, with its layer norms after or before the residual branches."""

    def __init__(self, config: Any) -> None:
        """Create the layer that the transformers `config` describes."""
        super().__init__()
        size = config.hidden_size
        self.head_count: int = config.num_attention_heads
        self.is_pre_norm: bool = config.do_stable_layer_norm
        self.attention = _create_namespace(
            **{f"{name}_proj": nn.Linear(size, size) for name in ("q", "k", "v", "out")}
        )
        self.layer_norm = nn.LayerNorm(size, config.layer_norm_eps)
        self.feed_forward = _create_namespace(
            intermediate_dense=nn.Linear(size, config.intermediate_size),
            output_dense=nn.Linear(config.intermediate_size, size),
        )
        self.final_layer_norm = nn.LayerNorm(size, config.layer_norm_eps)

    def forward(self, states: Tensor, valid_mask: Tensor | None) -> Tensor:
        """Transform `states`, shaped (batch, frames, hidden size), attending to frames in `valid_mask`."""
        if self.is_pre_norm:
            states = self._add_attention(self.layer_norm(states), states, valid_mask)
            return self._add_feed_forward(self.final_layer_norm(states), states)
        states = self.layer_norm(self._add_attention(states, states, valid_mask))
        outputs: Tensor = self.final_layer_norm(self._add_feed_forward(states, states))
        return outputs

    def _add_attention(self, inputs: Tensor, residual: Tensor, valid_mask: Tensor | None) -> Tensor:
        attention = self.attention
        context = compute_self_attention(
            [attention.q_proj(inputs), attention.k_proj(inputs), attention.v_proj(inputs)],
            self.head_count,
            valid_mask,
            use_integers=isinstance(attention.q_proj, IntegerLinear),
        )
        return apply_layer(attention.out_proj, context, residual=residual)

    def _add_feed_forward(self, inputs: Tensor, residual: Tensor) -> Tensor:
        activations = apply_layer(self.feed_forward.intermediate_dense, inputs, "gelu")
        return apply_layer(self.feed_forward.output_dense, activations, residual=residual)


class Wav2Vec2Network(nn.Module):
    """The complete network, from normalized waveforms to CTC logits."""

    fused_feature_encoder: FusedFeatureEncoder  # added by `convert_network`

    def __init__(self, config: Any) -> None:
        """Create the layers that the transformers `config` describes."""
        super().__init__()
        size, feature_size, epsilon = config.hidden_size, config.conv_dim[-1], config.layer_norm_eps
        geometries = zip(
            [1, *config.conv_dim], config.conv_dim, config.conv_kernel, config.conv_stride, strict=False
        )
        conv_layers = [
            _create_namespace(conv=nn.Conv1d(*geometry, bias=config.conv_bias)) for geometry in geometries
        ]
        conv_layers[0]["layer_norm"] = nn.GroupNorm(config.conv_dim[0], config.conv_dim[0])
        self.feature_extractor = _create_namespace(conv_layers=nn.ModuleList(conv_layers))
        has_feature_norm = config.model_type != "hubert" or getattr(config, "feat_proj_layer_norm", True)
        self.feature_projection = _create_namespace(
            layer_norm=nn.LayerNorm(feature_size, epsilon) if has_feature_norm else nn.Identity(),
            projection=nn.Linear(feature_size, size),
        )
        kernel_size, group_count = config.num_conv_pos_embeddings, config.num_conv_pos_embedding_groups
        self.encoder = _create_namespace(
            pos_conv_embed=_create_namespace(
                conv=nn.Conv1d(size, size, kernel_size, padding=kernel_size // 2, groups=group_count)
            ),
            layer_norm=nn.LayerNorm(size, epsilon),
            layers=nn.ModuleList(EncoderLayer(config) for _ in range(config.num_hidden_layers)),
        )
        self.lm_head = nn.Linear(size, config.vocab_size)
        self.is_pre_norm: bool = config.do_stable_layer_norm

    @staticmethod
    def supports_config(config: Any) -> bool:
        """Return whether the transformers `config` describes this architecture."""
        return (
            FusedFeatureEncoder.supports_config(config)
            and config.hidden_act == "gelu"
            and not getattr(config, "adapter_attn_dim", None)
            and not getattr(config, "conv_pos_batch_norm", False)
        )

    def forward(self, waveforms: Tensor, sample_counts: Tensor, frame_counts: list[int]) -> Tensor:
        """Return float32 logits shaped (batch, frames, classes), for zero-padded `waveforms`."""
        features = self.fused_feature_encoder.encode_padded(waveforms, sample_counts)
        states = self.feature_projection.projection(self.feature_projection.layer_norm(features))
        valid_mask = None
        if min(frame_counts) < states.shape[1]:
            valid_mask = (torch.arange(states.shape[1]) < torch.tensor(frame_counts)[:, None]).to(
                states.device
            )
            states = states.masked_fill(~valid_mask[..., None], 0)
        # An even kernel yields one frame too many.
        states = (
            states + apply_layer(self.encoder.pos_conv_embed.conv, states.mT, "gelu").mT[:, : states.shape[1]]
        )
        if not self.is_pre_norm:
            states = self.encoder.layer_norm(states)
        for layer in self.encoder.layers:
            states = layer(states, valid_mask)
        if self.is_pre_norm:
            states = self.encoder.layer_norm(states)
        logits: Tensor = self.lm_head(states.float())
        return logits


def load_network(config: Any, checkpoint_weights: Mapping[str, Tensor]) -> Wav2Vec2Network:
    """Return a float32 network that shares `checkpoint_weights`, the state dict of a ...ForCTC model."""
    weights = {
        key.removeprefix(f"{config.model_type}."): tensor.float()
        for key, tensor in checkpoint_weights.items()
        if TRAINING_ONLY_PARAMETER not in key
    }
    for names in _WEIGHT_NORM_NAMES:
        if f"{_POSITION_CONV}.{names[0]}" in weights:
            magnitude, direction = (weights.pop(f"{_POSITION_CONV}.{name}") for name in names)
            norm = direction.square().sum(dim=(0, 1), keepdim=True).sqrt()
            weights[f"{_POSITION_CONV}.weight"] = direction * (magnitude / norm)
    with defer_parameters():
        network = Wav2Vec2Network(config)
    network.load_state_dict(weights, assign=True)
    replace_linear_layers(network.eval().requires_grad_(False))
    return network


def convert_network(
    network: Wav2Vec2Network, compute_type: ComputeType, memoize_tensors: TensorMemoizer | None = None
) -> Wav2Vec2Network:
    """Return the result of `load_network`, ready to compute in `compute_type` with a float32 head."""
    converted = convert_precision(
        network, compute_type, [network.feature_extractor, network.lm_head], memoize_tensors
    )
    converted.fused_feature_encoder = FusedFeatureEncoder(converted.feature_extractor, compute_type)
    return converted
