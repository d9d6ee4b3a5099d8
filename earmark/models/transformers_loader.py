"""Loading of transformers checkpoints, without remote code and without randomly initialized weights."""

from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers
import transformers.masking_utils
from safetensors import safe_open

from earmark.kernels.attention import compute_transformers_attention
from earmark.kernels.onednn import replace_linear_layers
from earmark.models.base import (
    BARE_ENCODER_CAUSE,
    BareEncoderError,
    CheckpointInfo,
    InvalidCheckpointError,
    UnsupportedModelError,
)
from earmark.models.wav2vec2.network import TRAINING_ONLY_PARAMETER

ATTENTION_IMPLEMENTATION = "earmark"
_CUSTOM_ATTENTION_MODEL_TYPES = ("wav2vec2", "hubert", "whisper")
LOCAL_CODE_ONLY: dict[str, Any] = {"trust_remote_code": False, "local_files_only": True}


class PretrainedComponents(NamedTuple):
    """A transformers model in evaluation mode, with its preprocessors."""

    module: Any
    feature_extractor: Any
    tokenizer: Any


def configure_transformers() -> None:
    """Silence transformers and register Earmark's attention function. Repeated calls are harmless."""
    # Its notices and progress bars are for developers; `load_pretrained` raises what concerns a user.
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    transformers.AttentionInterface.register(ATTENTION_IMPLEMENTATION, compute_transformers_attention)
    transformers.AttentionMaskInterface.register(
        ATTENTION_IMPLEMENTATION, transformers.masking_utils.sdpa_mask
    )


def load_pretrained(
    model_class: Any, checkpoint: CheckpointInfo, device: torch.device, *, keep_fp16: bool = False
) -> PretrainedComponents:
    """Load `checkpoint` with the `from_pretrained` method of `model_class`, onto `device`.

    It is in float32, except that `keep_fp16` defers the conversion of an fp16 file to the caller on a CPU.
    """
    configure_transformers()
    directory = checkpoint.directory
    config = transformers.AutoConfig.from_pretrained(directory, **LOCAL_CODE_ONLY)
    if getattr(config, "vocab_size", 0) is None:  # transformers cannot even construct a head
        raise BareEncoderError(BARE_ENCODER_CAUSE)
    dtype = _select_load_dtype(directory, device) if keep_fp16 else torch.float32
    # Without use_kernels=False, a model on a GPU downloads compiled kernels from the Hub and runs them.
    module, loading_info = model_class.from_pretrained(
        directory, dtype=dtype, use_kernels=False, output_loading_info=True, **LOCAL_CODE_ONLY
    )
    _require_complete_weights(module, checkpoint, loading_info["missing_keys"])
    for key in loading_info["missing_keys"]:
        torch.nn.init.uniform_(module.get_parameter(key))
    feature_extractor = transformers.AutoFeatureExtractor.from_pretrained(directory, **LOCAL_CODE_ONLY)
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory, **LOCAL_CODE_ONLY)
    if module.config.model_type in _CUSTOM_ATTENTION_MODEL_TYPES:
        module.set_attn_implementation(ATTENTION_IMPLEMENTATION)
    replace_linear_layers(module.to(device))
    return PretrainedComponents(module.eval(), feature_extractor, tokenizer)


def save_pretrained(directory: Path, *components: Any) -> None:
    """Write each of `components`, such as a model or a tokenizer, to `directory`."""
    for component in components:
        component.save_pretrained(directory)


def _select_load_dtype(directory: Path, device: torch.device) -> torch.dtype:
    """Return float16 if that leaves all weights memory-mapped on a CPU, and otherwise float32."""
    weights_path = directory / "model.safetensors"
    if device.type != "cpu" or not weights_path.exists():
        return torch.float32
    with safe_open(weights_path, "pt") as weights:
        stored_dtypes = {weights.get_slice(key).get_dtype() for key in weights.keys()}  # noqa: SIM118
    return torch.float16 if stored_dtypes == {"F16"} else torch.float32


def _require_complete_weights(module: Any, checkpoint: CheckpointInfo, missing_keys: set[str]) -> None:
    """Reject missing weights, which transformers initializes randomly, giving confident nonsense."""
    required_keys = sorted(key for key in missing_keys if TRAINING_ONLY_PARAMETER not in key)
    if not required_keys:
        return
    class_name = type(module).__name__
    if class_name.endswith("ForCTC") and all(key.split(".")[0].endswith("head") for key in required_keys):
        raise BareEncoderError(BARE_ENCODER_CAUSE)
    if checkpoint.architectures and class_name not in checkpoint.architectures:
        raise UnsupportedModelError(
            f"its architecture, {', '.join(checkpoint.architectures)}, is not supported. "
            f"Speech recognition needs a {class_name}, with a trained output layer"
        )
    raise InvalidCheckpointError(f"it lacks {len(required_keys)} of its weights, such as {required_keys[0]}")
