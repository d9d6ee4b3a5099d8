"""The transformers CTC family: the Khmer mHuBERT model, and any other AutoModelForCTC checkpoint."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import torch

from earmark.audio.samples import SAMPLE_RATE, Waveform
from earmark.kernels.device import configure_torch, list_fast_compute_types, select_device
from earmark.kernels.quantization import count_float32_bytes
from earmark.models.base import CheckpointInfo, InferenceConfig, LoadOptions, UnsupportedModelError
from earmark.models.ctc import CtcRecognizer
from earmark.models.wav2vec2.checkpoint import NativeModel, TokenTable, read_native_model
from earmark.models.wav2vec2.network import Wav2Vec2Network, convert_network, load_network

if TYPE_CHECKING:
    from earmark.models.transformers_loader import PretrainedComponents

SENTENCEPIECE_SPACE = "\u2581"


class TransformersCtcRecognizer(CtcRecognizer):
    """Runs a checkpoint that AutoModelForCTC loads.

    On a CPU, a standard wav2vec2 or HuBERT runs without importing transformers, until `module` is read.
    That is used from then on, because the caller may modify it.
    """

    max_input_samples = 40 * SAMPLE_RATE

    def __init__(self, checkpoint: CheckpointInfo, options: LoadOptions) -> None:
        """Load `checkpoint` in float32 onto `options.device`."""
        configure_torch()
        super().__init__(checkpoint.directory, select_device(options.device))
        self._checkpoint = checkpoint
        self._memoize_tensors = options.memoize_tensors
        self._native_model = read_native_model(checkpoint.directory) if self.device.type == "cpu" else None
        self.size_bytes = count_float32_bytes(
            self._native_model.network if self._native_model else self.module
        )
        self.candidate_configs: list[InferenceConfig] = []
        if self._native_model or Wav2Vec2Network.supports_config(self.module.config):
            compute_types = list_fast_compute_types(self.device)
            self.candidate_configs = [InferenceConfig(compute_type) for compute_type in compute_types]

    @cached_property
    def module(self) -> Any:
        """The transformers model."""
        module = self._components.module
        self._native_model = None
        return module

    @cached_property
    def tokenizer(self) -> Any:
        """The transformers tokenizer."""
        return self._components.tokenizer

    @property
    def feature_extractor(self) -> Any:
        """The transformers feature extractor."""
        return self._components.feature_extractor

    @property
    def supports_padding(self) -> bool:
        """Whether the network takes several clips at once. Padding changes the stock group norm."""
        return self._native_model is not None

    @property
    def head(self) -> Any:
        """The CTC output layer."""
        return next(child for name, child in self.module.named_children() if name.endswith("head"))

    @property
    def vocabulary(self) -> list[str]:
        """The text of each output class. All special tokens are "", so the blank may have any ID."""
        table = self._native_model.token_table if self._native_model else self._create_token_table()
        vocabulary = []
        for token in table.tokens:
            if token is not None and token == table.word_delimiter:
                vocabulary.append(" ")
            elif token is None or token in ("<s>", "</s>") or token in table.special_tokens:
                vocabulary.append("")
            else:
                text = token.lower() if table.is_lower_case else token
                vocabulary.append(text.replace(SENTENCEPIECE_SPACE, " "))
        return vocabulary

    def create_variant(self, config: InferenceConfig) -> Self:
        """Return a copy in `config.compute_type`, with a fused feature encoder and a float32 head."""
        model = self._native_model or NativeModel(
            load_network(self.module.config, self.module.state_dict()),
            self._create_token_table(),
            self.feature_extractor.do_normalize,
        )
        variant = copy.copy(self)
        vars(variant).pop("_components", None)  # which holds the float32 weights
        variant.module = convert_network(model.network, config.compute_type, self._memoize_tensors)
        variant._native_model = replace(model, network=variant.module)
        return variant

    def extract_features(self, clip: Waveform) -> torch.Tensor:
        """Return the network input for one `clip`. In a batch, padding would alter its mean and variance."""
        batch = self.feature_extractor(clip, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        features: torch.Tensor = batch[self.module.main_input_name][0]
        return features.to(self.device)

    def save(self, directory: Path) -> None:
        """Write a checkpoint that plain transformers can load to `directory`."""
        from earmark.models.transformers_loader import save_pretrained

        super().save(directory)
        save_pretrained(directory, self.module, self.feature_extractor, self.tokenizer)

    @cached_property
    def _components(self) -> "PretrainedComponents":
        from transformers import AutoModelForCTC
        from transformers.models.auto.modeling_auto import MODEL_FOR_CTC_MAPPING_NAMES

        from earmark.models.transformers_loader import load_pretrained

        model_type = self._checkpoint.model_type
        if model_type not in MODEL_FOR_CTC_MAPPING_NAMES:
            raise UnsupportedModelError(
                f"its architecture, {model_type}, is not supported by the installed transformers"
            )
        return load_pretrained(AutoModelForCTC, self._checkpoint, self.device)

    def _create_token_table(self) -> TokenTable:
        return TokenTable(
            self.tokenizer.convert_ids_to_tokens(list(range(self.module.config.vocab_size))),
            set(self.tokenizer.all_special_tokens),
            getattr(self.tokenizer, "word_delimiter_token", None),
            getattr(self.tokenizer, "do_lower_case", False),
        )

    def _compute_batch_log_probs(self, clips: Sequence[Waveform]) -> list[torch.Tensor]:
        if self._native_model:
            return self._native_model.compute_log_probs(clips, self.device)
        logits = [self.module(self.extract_features(clip)[None]).logits[0] for clip in clips]
        return [clip_logits.float().log_softmax(dim=-1).cpu() for clip_logits in logits]
