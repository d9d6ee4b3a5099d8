"""The registry of model families. To add one, write its recognizer and add it to MODEL_FAMILIES."""

from pathlib import Path
from typing import Any

from earmark.errors import FormatError
from earmark.models.base import CheckpointInfo, InvalidCheckpointError, ModelFamily, UnsupportedModelError
from earmark.utils.files import read_json

# Weight files with these name prefixes belong to the config.json beside them. Others are self-contained.
_TRANSFORMERS_WEIGHT_PREFIXES = ("model.safetensors", "pytorch_model.bin")
# Older checkpoints of these types can have a CTC head without declaring a ...ForCTC architecture.
_SPEECH_ENCODER_TYPES = frozenset(
    {
        "data2vec-audio",
        "hubert",
        "sew",
        "sew-d",
        "unispeech",
        "unispeech-sat",
        "wav2vec2",
        "wav2vec2-bert",
        "wav2vec2-conformer",
        "wavlm",
    }
)


def _is_whisper(checkpoint: CheckpointInfo) -> bool:
    return checkpoint.model_type == "whisper"


def _is_gigaam(checkpoint: CheckpointInfo) -> bool:
    # Published GigaAM checkpoints are single files with no configuration. The loader verifies their keys.
    return checkpoint.model_type is None or checkpoint.model_type.startswith("gigaam")


def _is_mms(checkpoint: CheckpointInfo) -> bool:
    # A fine-tune for one language also has adapter layers, but only one vocabulary.
    vocabulary_path = checkpoint.directory / "vocab.json"
    if not checkpoint.has_adapter_layers or not vocabulary_path.exists():
        return False
    return sum(isinstance(value, dict) for value in _read_json_object(vocabulary_path).values()) > 1


def _is_transformers_ctc(checkpoint: CheckpointInfo) -> bool:
    has_ctc_head = any(name.endswith("ForCTC") for name in checkpoint.architectures)
    return has_ctc_head or checkpoint.model_type in _SPEECH_ENCODER_TYPES


# The first match loads the checkpoint, so a specialized family goes before a general one.
MODEL_FAMILIES = [
    ModelFamily("whisper", "earmark.models.whisper.recognizer:WhisperRecognizer", _is_whisper, is_ctc=False),
    ModelFamily("gigaam", "earmark.models.gigaam.recognizer:GigaAmRecognizer", _is_gigaam, is_ctc=True),
    ModelFamily(
        "mms", "earmark.models.mms.recognizer:MmsRecognizer", _is_mms, is_ctc=True, requires_language=True
    ),
    ModelFamily(
        "transformers_ctc",
        "earmark.models.transformers_ctc:TransformersCtcRecognizer",
        _is_transformers_ctc,
        is_ctc=True,
    ),
]


def inspect_checkpoint(path: Path) -> CheckpointInfo:
    """Read the architecture of the checkpoint directory or weight file at `path`."""
    checkpoint = CheckpointInfo(path)
    config_path = checkpoint.directory / "config.json"
    uses_config = path.is_dir() or path.name.startswith(_TRANSFORMERS_WEIGHT_PREFIXES)
    if not uses_config or not config_path.exists():
        return checkpoint
    config = _read_json_object(config_path)
    return CheckpointInfo(
        path,
        config.get("model_type"),
        tuple(config.get("architectures") or ()),
        has_adapter_layers=bool(config.get("adapter_attn_dim")),
    )


def _read_json_object(path: Path) -> dict[str, Any]:
    try:
        content = read_json(path)
    except FormatError as error:
        raise InvalidCheckpointError(f"its {path.name} is not valid JSON") from error
    if not isinstance(content, dict):
        raise InvalidCheckpointError(f"its {path.name} is not a JSON object")
    return content


def select_model_family(checkpoint: CheckpointInfo) -> ModelFamily:
    """Return the family that loads `checkpoint`, or raise UnsupportedModelError."""
    for family in MODEL_FAMILIES:
        if family.matches(checkpoint):
            return family
    architecture = ", ".join(checkpoint.architectures) or checkpoint.model_type
    raise UnsupportedModelError(
        f"its architecture, {architecture}, is not supported. "
        "Earmark runs Whisper, GigaAM CTC and AutoModelForCTC checkpoints"
    )
