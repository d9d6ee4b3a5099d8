"""The interfaces that every model family implements. Importing this module does not import torch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Self, runtime_checkable

from earmark.audio.samples import Waveform
from earmark.errors import ModelError
from earmark.transcript import ComputeType, Hypothesis

if TYPE_CHECKING:
    import torch

    from earmark.decoding.hotwords import Glossary
    from earmark.kernels.quantization import TensorMemoizer


class InvalidCheckpointError(ModelError):
    """A checkpoint whose files are incomplete or inconsistent."""


class UnsupportedModelError(ModelError):
    """An intact checkpoint with an architecture or an option that Earmark cannot run."""


class BareEncoderError(UnsupportedModelError):
    """A pretrained speech encoder with no CTC head. Fine-tuning adds one."""


BARE_ENCODER_CAUSE = "it is a pretrained encoder with no CTC head. Fine-tune it on corrections first"


@dataclass(frozen=True)
class InferenceConfig:
    """The settings that affect a model's output. They are constant within a file, job or evaluation."""

    compute_type: ComputeType = ComputeType.FLOAT32  # never AUTO
    subsample_padding: bool = False  # Whisper encodes a subset of the padding in its 30 s window
    normalize_loudness: bool = True
    use_apple_gpu: bool = False  # instead of the CPU, whose float32 output is the reference

    def __str__(self) -> str:
        """Return a label such as "int8" or "int8, subsampled padding"."""
        if self.use_apple_gpu:
            return f"{self.compute_type}, Apple GPU"
        if self.subsample_padding:
            return f"{self.compute_type}, subsampled padding"
        return str(self.compute_type)


FLOAT32_CONFIG = InferenceConfig()


class Recognizer(Protocol):
    """A loaded network and its decoder."""

    size_bytes: int  # of its parameters in float32
    device: "torch.device"
    max_input_samples: int
    supports_hotwords: bool  # whether a glossary biases decoding
    # Faster than float32 on this device, fastest first. They may change the output.
    candidate_configs: list[InferenceConfig]

    @property
    def module(self) -> Any:
        """The torch module, which may be loaded on first use."""
        ...

    def transcribe(
        self, clips: Sequence[Waveform], language: str | None, glossary: "Glossary | None" = None
    ) -> list[Hypothesis]:
        """Return one hypothesis for each of `clips`, which have at most `max_input_samples` samples."""
        ...

    def create_variant(self, config: InferenceConfig) -> Self:
        """Return a copy of this float32 recognizer that computes as `config` specifies."""
        ...

    def save(self, directory: Path) -> None:
        """Write a loadable checkpoint to `directory`."""
        ...


@runtime_checkable
class WindowRecognizer(Protocol):
    """A recognizer that can decode consecutive segments together, so that each has the others as context."""

    def transcribe_windows(
        self, windows: Sequence[Sequence[Waveform]], language: str | None
    ) -> list[Hypothesis]:
        """Return one hypothesis for each clip of each of `windows`, in order."""
        ...

    def transcribe_continuation(
        self, context: Sequence[tuple[Waveform, str]], clip: Waveform, language: str | None
    ) -> Hypothesis:
        """Return the hypothesis for `clip`, given the preceding clips and their texts in `context`."""
        ...


class TwoStepRecognizer(Protocol):
    """A recognizer whose decoding does not use its device, which can therefore start the next batch."""

    def start_transcription(
        self, clips: Sequence[Waveform], language: str | None, glossary: "Glossary | None" = None
    ) -> Callable[[], list[Hypothesis]]:
        """Run the network on `clips`, and return a function that decodes its output on any thread."""
        ...


@dataclass(frozen=True)
class CheckpointInfo:
    """A local checkpoint, and the fields of its config.json that identify the architecture."""

    path: Path  # a model directory or a weight file
    model_type: str | None = None
    architectures: tuple[str, ...] = ()
    has_adapter_layers: bool = False

    @property
    def directory(self) -> Path:
        """The directory that contains the weights."""
        return self.path if self.path.is_dir() else self.path.parent


@dataclass(frozen=True)
class LoadOptions:
    """Options for a recognizer's constructor. A family ignores those that do not apply to it."""

    device: str | None = None  # None selects CUDA if it is available
    whisper_token: str | None = None
    adapter: str | None = None  # MMS; None selects the adapter by language
    # Downloads a further file of a checkpoint from the Hub, by name. None for a local checkpoint.
    download_file: Callable[[str], Path] | None = None
    memoize_tensors: "TensorMemoizer | None" = None  # stores this checkpoint's int8 weights between runs


@dataclass(frozen=True)
class ModelFamily:
    """A group of architectures that one recognizer class loads."""

    name: str
    # "module:attribute" of a callable (CheckpointInfo, LoadOptions) -> Recognizer. It is imported on
    # first use, because importing transformers takes seconds.
    recognizer_path: str
    matches: Callable[[CheckpointInfo], bool]
    is_ctc: bool  # a CTC recognizer can decode with an n-gram language model
    requires_language: bool = False  # it cannot transcribe audio of an unspecified language
