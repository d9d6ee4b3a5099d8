"""Loading and inference for GigaAM CTC checkpoints, in all of their published layouts."""

import copy
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self
from zipfile import is_zipfile

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from earmark.audio.samples import SAMPLE_RATE, Waveform
from earmark.kernels.buckets import upload_clips
from earmark.kernels.device import configure_torch, defer_parameters, list_fast_compute_types, select_device
from earmark.kernels.onednn import replace_linear_layers
from earmark.kernels.quantization import convert_precision, count_float32_bytes
from earmark.models.base import (
    CheckpointInfo,
    InferenceConfig,
    InvalidCheckpointError,
    LoadOptions,
    UnsupportedModelError,
)
from earmark.models.ctc import CtcRecognizer
from earmark.models.gigaam.conformer import Conformer
from earmark.transcript import Hypothesis
from earmark.utils.files import read_text, write_json

HEAD_MODULE_NAME = "head.decoder_layers.0"
# The base models have the first 70 characters, and the fine-tuned models with punctuation have all 74.
PUBLISHED_CHARACTERS = [*" 'abcdefghijklmnopqrstuvwxyz", *map(chr, range(0x430, 0x450)), *"ёіғқңүұһәө.,?!"]
_PUBLISHED_CHARACTER_COUNTS = (70, 74)
_WEIGHT_FILE_SUFFIXES = (".pt", ".bin", ".safetensors")


class GigaAmRecognizer(CtcRecognizer):
    """Runs a GigaAM Conformer with a CTC head."""

    max_input_samples = 25 * SAMPLE_RATE

    def __init__(self, checkpoint: CheckpointInfo, options: LoadOptions) -> None:
        """Load `checkpoint` in float32 onto `options.device`. The weights determine the network's size."""
        configure_torch()
        super().__init__(checkpoint.directory, select_device(options.device))
        weights_path = _find_weight_file(checkpoint.path)
        weights, embedded_characters = _read_weight_file(weights_path)
        class_count, hidden_size, _ = weights[f"{HEAD_MODULE_NAME}.weight"].shape
        layer_count = len({key.split(".")[2] for key in weights if key.startswith("encoder.layers.")})
        # The text of every class except the last, which is the blank.
        self.characters = embedded_characters or _read_characters(weights_path, class_count - 1)
        if len(self.characters) != class_count - 1:
            raise InvalidCheckpointError(
                f"its vocabulary has {len(self.characters)} characters for {class_count} classes"
            )
        with defer_parameters():
            self.module = Conformer(layer_count, hidden_size, class_count)
        self.module.load_state_dict(weights, assign=True)
        replace_linear_layers(self.module.to(self.device).eval())
        self.size_bytes = count_float32_bytes(self.module)
        self._memoize_tensors = options.memoize_tensors
        compute_types = list_fast_compute_types(self.device)
        self.candidate_configs = [InferenceConfig(compute_type) for compute_type in compute_types]

    @property
    def head(self) -> nn.Module:
        """The CTC output layer, a pointwise convolution."""
        head: nn.Module = self.module.get_submodule(HEAD_MODULE_NAME)
        return head

    @property
    def vocabulary(self) -> list[str]:
        """The text of each output class, with the blank last."""
        return [*self.characters, ""]

    def create_variant(self, config: InferenceConfig) -> Self:
        """Return a copy whose encoder computes in `config.compute_type`."""
        variant = copy.copy(self)
        excluded_modules = [self.module.preprocessor, self.module.head]
        variant.module = convert_precision(
            self.module, config.compute_type, excluded_modules, self._memoize_tensors
        )
        return variant

    def prepare_inputs(self, clips: Sequence[Waveform]) -> tuple[Tensor, Tensor]:
        """Return `clips` as a padded batch on the device, and the sample count of each."""
        return upload_clips(clips, self.device)

    def _format_hypothesis(self, hypothesis: Hypothesis) -> Hypothesis:
        return capitalize_sentences(hypothesis) if "." in self.characters else hypothesis

    def save(self, directory: Path) -> None:
        """Write the weights and the vocabulary to `directory`."""
        super().save(directory)
        save_file(self.module.state_dict(), directory / "model.safetensors")
        write_json(directory / "config.json", {"model_type": "gigaam", "vocabulary": self.characters})

    def _compute_batch_log_probs(self, clips: Sequence[Waveform]) -> list[Tensor]:
        log_probs, frame_counts = self.module(*self.prepare_inputs(clips))
        return [
            padded[:frame_count]
            for padded, frame_count in zip(log_probs.cpu(), frame_counts.tolist(), strict=True)
        ]


def capitalize_sentences(hypothesis: Hypothesis) -> Hypothesis:
    """Capitalize each sentence of the lowercase `hypothesis`, as the model card does for display."""
    words = list(hypothesis.words)
    for index, word in enumerate(words):
        if index == 0 or words[index - 1].text.endswith((".", "?", "!")):
            words[index] = replace(word, text=word.text[0].upper() + word.text[1:])
    return replace(hypothesis, words=tuple(words))


def _find_weight_file(checkpoint_path: Path) -> Path:
    if not checkpoint_path.is_dir():
        return checkpoint_path
    paths = [path for path in checkpoint_path.iterdir() if path.suffix in _WEIGHT_FILE_SUFFIXES]
    if not paths:
        raise InvalidCheckpointError("its directory holds no checkpoint file")
    if len(paths) > 1:
        raise UnsupportedModelError(f"its directory holds {len(paths)} checkpoint files, so name one of them")
    return paths[0]


def _read_weight_file(path: Path) -> tuple[dict[str, Tensor], list[str] | None]:
    """Return the float32 weights in `path`, and the vocabulary if the file includes one."""
    content: Any
    if path.suffix == ".safetensors":
        content = load_file(path)
    else:
        content = torch.load(path, map_location="cpu", weights_only=True, mmap=is_zipfile(path))
    state_dict = content.get("model", content) if isinstance(content, dict) else {}
    weights = {key.removeprefix("model."): value for key, value in state_dict.items()}
    if f"{HEAD_MODULE_NAME}.weight" not in weights:
        raise UnsupportedModelError(
            "its architecture is not supported: it is not a GigaAM CTC checkpoint. "
            "For other families, name the directory that holds config.json"
        )
    return {key: value.float() for key, value in weights.items()}, content.get("vocab")


def _read_characters(weights_path: Path, character_count: int) -> list[str]:
    """Return the vocabulary at any depth of the adjacent config.json, or else the published one."""
    vocabularies: list[list[str]] = []

    def collect_vocabularies(section: dict[str, object]) -> None:
        for key in ("vocabulary", "vocab"):
            if isinstance(value := section.get(key), list):
                vocabularies.append(value)

    config_path = weights_path.with_name("config.json")
    if config_path.exists():
        json.loads(read_text(config_path), object_hook=collect_vocabularies)
    if vocabularies:
        return vocabularies[0]
    if character_count not in _PUBLISHED_CHARACTER_COUNTS:
        raise InvalidCheckpointError("it has no vocabulary: put one in a config.json beside it")
    return PUBLISHED_CHARACTERS[:character_count]
