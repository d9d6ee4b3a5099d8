"""Reading of a standard wav2vec2 or HuBERT checkpoint. Any other is left to transformers."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from earmark.audio.samples import SAMPLE_RATE, Waveform
from earmark.errors import FormatError
from earmark.kernels.buckets import upload_clips
from earmark.kernels.feature_encoder import standardize_rows
from earmark.models.wav2vec2.network import Wav2Vec2Network, convert_network, load_network
from earmark.transcript import ComputeType
from earmark.utils.files import read_json

logger = logging.getLogger(__name__)

_DEFAULT_TOKENS = {
    "bos_token": "<s>",
    "eos_token": "</s>",
    "unk_token": "<unk>",
    "pad_token": "<pad>",
    "word_delimiter_token": "|",
}
_TOKEN_LIST_KEYS = ("additional_special_tokens", "extra_special_tokens")
# What a missing, damaged or unusual file causes. transformers then loads it, or reports the defect.
_UNRECOGNIZED_CHECKPOINT_ERRORS = (
    AttributeError,
    FormatError,
    KeyError,
    OSError,
    RuntimeError,
    SafetensorError,
    TypeError,
    ValueError,
)


@dataclass(frozen=True)
class TokenTable:
    """What decoding needs from a CTC tokenizer."""

    tokens: list[str | None]  # by output class
    special_tokens: set[str]
    word_delimiter: str | None
    is_lower_case: bool


@dataclass(frozen=True)
class NativeModel:
    """Earmark's own implementation of a checkpoint's network, tokenizer and feature extractor."""

    network: Wav2Vec2Network
    token_table: TokenTable
    normalizes_waveform: bool

    def compute_log_probs(self, clips: Sequence[Waveform], device: torch.device) -> list[torch.Tensor]:
        """Return a CPU tensor shaped (frames, classes) for each of `clips`. The network is on `device`."""
        waveforms, sample_counts = upload_clips(clips, device)
        if self.normalizes_waveform:
            waveforms = standardize_rows(waveforms, sample_counts)
        frame_counts = [self.network.fused_feature_encoder.count_output_frames(len(clip)) for clip in clips]
        log_probs = self.network(waveforms, sample_counts, frame_counts).log_softmax(dim=-1).cpu()
        return [padded[:frame_count] for padded, frame_count in zip(log_probs, frame_counts, strict=True)]


def read_native_model(directory: Path) -> NativeModel | None:
    """Load `directory` in float32 on the CPU. Return None unless it is complete and standard."""
    try:
        config = SimpleNamespace(**read_json(directory / "config.json"))
        if not Wav2Vec2Network.supports_config(config):
            return None
        token_table = _read_token_table(directory, config.vocab_size)
        normalizes_waveform = _read_normalization_flag(directory)
        network = load_network(config, load_file(directory / "model.safetensors"))
    except _UNRECOGNIZED_CHECKPOINT_ERRORS as error:
        logger.debug("%s is not a standard wav2vec2 checkpoint: %r", directory, error)
        return None
    return NativeModel(convert_network(network, ComputeType.FLOAT32), token_table, normalizes_waveform)


def _read_optional_json(path: Path) -> dict[str, Any]:
    return dict(read_json(path)) if path.exists() else {}


def _read_normalization_flag(directory: Path) -> bool:
    settings = _read_optional_json(directory / "processor_config.json").get("feature_extractor")
    settings = settings or read_json(directory / "preprocessor_config.json")
    extractor_type = settings.get("feature_extractor_type", "Wav2Vec2FeatureExtractor")
    if extractor_type != "Wav2Vec2FeatureExtractor" or settings["sampling_rate"] != SAMPLE_RATE:
        raise ValueError(f"its feature extractor is a {extractor_type} at {settings['sampling_rate']} Hz")
    return bool(settings["do_normalize"])


def _read_token_table(directory: Path, class_count: int) -> TokenTable:
    settings = _DEFAULT_TOKENS | read_json(directory / "tokenizer_config.json")
    if settings.get("tokenizer_class", "Wav2Vec2CTCTokenizer") != "Wav2Vec2CTCTokenizer":
        raise ValueError(f"its tokenizer is a {settings['tokenizer_class']}")
    tokens_by_id = {token_id: token for token, token_id in read_json(directory / "vocab.json").items()}
    if "added_tokens_decoder" in settings:
        tokens_by_id |= {
            int(key): token["content"] for key, token in settings["added_tokens_decoder"].items()
        }
    else:  # transformers stored these separately before version 4.34
        settings |= _read_optional_json(directory / "special_tokens_map.json")
        tokens_by_id |= {
            token_id: token
            for token, token_id in _read_optional_json(directory / "added_tokens.json").items()
        }
    special_tokens = [settings[key] for key in _DEFAULT_TOKENS]
    special_tokens += [token for key in _TOKEN_LIST_KEYS for token in settings.get(key) or ()]
    if not all(isinstance(token, str | None) for token in special_tokens):
        raise ValueError("its special tokens are objects, not strings")
    return TokenTable(
        [tokens_by_id.get(token_id) for token_id in range(class_count)],
        set(filter(None, special_tokens)),
        settings["word_delimiter_token"],
        bool(settings.get("do_lower_case")),
    )
