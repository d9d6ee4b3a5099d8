"""The recipe for transformers CTC models: a frozen feature encoder, with masks on the projected features."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from earmark.errors import EarmarkError
from earmark.kernels.feature_encoder import FusedFeatureEncoder, standardize_rows
from earmark.models.transformers_ctc import TransformersCtcRecognizer
from earmark.transcript import ComputeType
from finetune.augmentation import SpecAugment
from finetune.config import TrainingOptions
from finetune.dataset import Corpus
from finetune.recipes.base import ParameterGroup
from finetune.recipes.ctc import CtcRecipe
from finetune.recipes.vocabulary import insert_classes
from finetune.training.batching import Batch

FRAMES_PER_SECOND = 50
RECEPTIVE_FIELD_SAMPLES = 400
DEFAULT_STRIDE_SAMPLES = 320
_AUTOCAST_COMPUTE_TYPES = {torch.bfloat16: ComputeType.BF16, torch.float16: ComputeType.FP16}


class TransformersCtcRecipe(CtcRecipe):
    """Runs wav2vec2 and HuBERT layer by layer, and any other architecture through its own forward pass."""

    default_options = TrainingOptions(
        learning_rate=1e-4,
        projection_lr_multiplier=3,
        head_lr_multiplier=15,
        speed_probability=0.8,
        time_mask_fraction=0.3,
        feature_mask_fraction=0.1,
    )
    recognizer: TransformersCtcRecognizer

    def __init__(
        self, recognizer: TransformersCtcRecognizer, corpus: Corpus, options: TrainingOptions
    ) -> None:
        super().__init__(recognizer, corpus, options)
        config, base_model = self.network.config, self.network.base_model
        self.spec_augment = SpecAugment(options, FRAMES_PER_SECOND, recognizer.device)
        self.supports_cuda_graphs = self._is_wav2vec2 = (
            config.model_type in ("wav2vec2", "hubert")
            and not getattr(config, "add_adapter", False)
            and (config.feat_extract_norm == "layer" or FusedFeatureEncoder.supports_config(config))
        )
        self._fused_encoders: dict[ComputeType, FusedFeatureEncoder] = {}
        if hasattr(base_model, "feature_extractor"):
            self.network.freeze_feature_encoder()
        self._freeze_all_but_adapters()
        self._body = {name: tensor for name, tensor in base_model.named_parameters() if tensor.requires_grad}
        config.apply_spec_augment = False  # `_mask_features` replaces it
        base_model.feature_projection.register_forward_hook(self._mask_features)
        if options.layerdrop is not None:
            config.layerdrop = options.layerdrop
        for name, module in self.network.named_modules():
            if name.endswith("intermediate_dropout"):  # the widest one, which is slow on a CPU
                module.p = 0.0
            elif isinstance(module, nn.Dropout) and options.dropout is not None:
                module.p = options.dropout

    def _freeze_all_but_adapters(self) -> None:
        parameters = dict(self.network.base_model.named_parameters())
        has_adapters = any("adapter_layer" in name for name in parameters)
        if self.options.adapter_only and not has_adapters:
            raise EarmarkError("adapter_only = true needs a base model with adapters, such as MMS.")
        if has_adapters and self.options.adapter_only is not False:
            self.derived_settings["adapter_only"] = True
            for name, parameter in parameters.items():
                parameter.requires_grad = "adapter_layer" in name

    def extend_vocabulary(self, characters: Sequence[str], source_classes: Sequence[int | None]) -> int:
        """Append `characters` to the tokenizer and to the head."""
        tokenizer, config, head = self.recognizer.tokenizer, self.network.config, self.recognizer.head
        if characters:
            size = max(len(tokenizer), config.vocab_size)
            # `add_tokens` would make the tokenizer put spaces around them.
            new_ids = {character: size + index for index, character in enumerate(characters)}
            tokenizer.encoder.update(tokenizer.get_vocab() | new_ids)
            tokenizer.decoder = {index: token for token, index in tokenizer.encoder.items()}
            insert_classes(head, config.vocab_size, [*[None] * (size - config.vocab_size), *source_classes])
            config.vocab_size = head.out_features = size + len(characters)
        return int(tokenizer.pad_token_id)

    def count_frames(self, sample_count: int) -> int:
        """Count the output frames, which are usually 20 ms."""
        reads_waveforms = self.network.main_input_name == "input_values"
        stride: int = (
            self.network.config.inputs_to_logits_ratio if reads_waveforms else DEFAULT_STRIDE_SAMPLES
        )
        return (sample_count - RECEPTIVE_FIELD_SAMPLES) // stride + 1

    @torch.no_grad()
    def prepare_inputs(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the frozen feature encoder's output, or for other architectures their input features."""
        device = self.recognizer.device
        if not self._is_wav2vec2:
            features = [self.recognizer.extract_features(clip) for clip in batch.get_clips()]
            return pad_sequence(features, batch_first=True), torch.tensor(
                list(map(len, features)), device=device
            )
        waveforms = batch.waveforms.to(device, non_blocking=True)
        sample_counts = torch.tensor(batch.sample_counts).to(device, non_blocking=True)
        if self.recognizer.feature_extractor.do_normalize:
            waveforms = standardize_rows(waveforms, sample_counts)
        frame_counts = torch.tensor([self.count_frames(length) for length in batch.sample_counts])
        return self._encode_features(waveforms, sample_counts), frame_counts.to(device, non_blocking=True)

    def _encode_features(self, waveforms: Tensor, sample_counts: Tensor) -> Tensor:
        feature_encoder, device_type = self.network.base_model.feature_extractor, waveforms.device.type
        if self.network.config.feat_extract_norm == "layer":
            features: Tensor = feature_encoder(waveforms).transpose(1, 2)
            return features
        # Group norm sees a whole clip, and must not see its padding.
        compute_type = ComputeType.FLOAT32
        if torch.is_autocast_enabled(device_type):
            compute_type = _AUTOCAST_COMPUTE_TYPES[torch.get_autocast_dtype(device_type)]
        if compute_type not in self._fused_encoders:
            self._fused_encoders[compute_type] = FusedFeatureEncoder(feature_encoder, compute_type)
        with torch.autocast(device_type, enabled=False):
            return self._fused_encoders[compute_type].encode_padded(waveforms, sample_counts)

    def run_network(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        """Run the trainable layers and the head."""
        is_valid = torch.arange(inputs.shape[1], device=inputs.device) < lengths[:, None]
        if self._is_wav2vec2:
            logits = self.recognizer.head(self.network.dropout(self._run_encoder(inputs, is_valid)))
        else:
            # Models with group norm were trained without a mask, and do worse with one.
            uses_mask = getattr(self.network.config, "feat_extract_norm", "layer") != "group"
            logits = self.network(inputs, attention_mask=is_valid.long() if uses_mask else None).logits
        log_probs: Tensor = logits.float().log_softmax(dim=-1)
        return log_probs

    def _run_encoder(self, features: Tensor, is_valid: Tensor) -> Tensor:
        """Equal transformers' encoder, whose mask handling and LayerDrop a CUDA graph cannot capture."""
        base_model, config = self.network.base_model, self.network.config
        encoder = base_model.encoder
        projected = base_model.feature_projection(features)
        hidden: Tensor = (projected[0] if isinstance(projected, tuple) else projected) * is_valid[..., None]
        hidden = hidden + encoder.pos_conv_embed(hidden)
        hidden = encoder.dropout(hidden if config.do_stable_layer_norm else encoder.layer_norm(hidden))
        layerdrop = config.layerdrop if self.training else 0
        for layer in encoder.layers:
            if layerdrop and hidden.is_cpu and torch.rand(()) < layerdrop:
                continue
            output = layer(hidden, attention_mask=is_valid[:, None, None])
            if layerdrop and not hidden.is_cpu:
                output = hidden.where(torch.rand((), device=hidden.device) < layerdrop, output)
            hidden = output
        encoded: Tensor = encoder.layer_norm(hidden) if config.do_stable_layer_norm else hidden
        return encoded

    def _mask_features(
        self, _module: nn.Module, _inputs: object, output: Tensor | tuple[Tensor, ...]
    ) -> object:
        if not (self.training and self.options.augment):
            return output
        hidden = output[0] if isinstance(output, tuple) else output
        batch_size, frame_count, channel_count = hidden.shape
        embedding = getattr(self.network.base_model, "masked_spec_embed", hidden.new_zeros(()))
        time_mask = self.spec_augment.draw_time_mask(batch_size, frame_count)
        hidden = torch.where(time_mask[..., None], embedding.to(hidden.dtype), hidden)
        hidden = hidden.masked_fill(
            self.spec_augment.draw_feature_mask(batch_size, channel_count)[:, None], 0
        )
        return (hidden, *output[1:]) if isinstance(output, tuple) else hidden

    def get_parameter_groups(self) -> list[ParameterGroup]:
        """Return the encoder or its adapters, the feature projection and the head."""
        options = self.options
        projection = [tensor for name, tensor in self._body.items() if "feature_projection" in name]
        encoder = [tensor for name, tensor in self._body.items() if "feature_projection" not in name]
        encoder_multiplier = options.head_lr_multiplier if "adapter_only" in self.derived_settings else 1
        return [
            ParameterGroup(encoder, encoder_multiplier),
            ParameterGroup(projection, options.projection_lr_multiplier),
            ParameterGroup(list(self.recognizer.head.parameters()), options.head_lr_multiplier, is_head=True),
        ]

    def prepare_saving(self) -> None:
        """Restore the masking of transformers, for whoever trains the saved model there."""
        self.network.config.apply_spec_augment = True
