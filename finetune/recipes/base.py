"""What the training loop needs from a model family."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from pydantic import JsonValue
from torch import Tensor, nn

from earmark.audio.samples import Waveform
from earmark.formats.manifest import ManifestEntry
from earmark.models.base import Recognizer
from earmark.transcript import Hypothesis
from finetune.config import TrainingOptions
from finetune.training.batching import Batch
from finetune.training.cuda_graphs import CudaGraphCache


class InvalidExampleError(Exception):
    """The reason why a row is skipped. A label is never truncated to make it fit."""


@dataclass(frozen=True)
class ParameterGroup:
    """Parameters that share a learning rate."""

    parameters: list[nn.Parameter]
    lr_multiplier: float = 1
    is_head: bool = False  # it also trains while the rest is frozen


class Recipe(nn.Module, ABC):
    """Wraps a model for training. Subclasses take a recognizer, a Corpus and TrainingOptions."""

    default_options: ClassVar[TrainingOptions]
    recognizer: Recognizer
    derived_settings: dict[str, JsonValue]  # what the recipe decided from the data, for earmark.json
    has_new_head = False
    emits_formatting = True  # whether it can emit punctuation or both letter cases
    cuda_graphs: CudaGraphCache | None = None  # set where memory allows; a recipe may ignore it

    @abstractmethod
    def encode_label(self, entry: ManifestEntry, sample_count: int) -> list[int]:
        """Return the token ids of the entry's text, or raise InvalidExampleError."""

    @abstractmethod
    def forward(self, batch: Batch) -> Tensor:
        """Return the loss summed over the tokens of `batch`."""

    @abstractmethod
    def transcribe(self, clips: Sequence[Waveform], language: str | None) -> list[Hypothesis]:
        """Greedily decode loudness-normalized `clips` with the present weights."""

    @abstractmethod
    def get_parameter_groups(self) -> list[ParameterGroup]:
        """Return the trainable parameters."""

    def allow_label_tokens(self, labels: Sequence[list[int]]) -> None:
        """Make sure that decoding can emit every token of `labels`."""

    def set_head_only(self, is_head_only: bool) -> None:
        """Skip the gradients of everything but the head, where that saves time."""

    def detect_blank_collapse(self) -> bool:
        """Return whether the model has emitted almost nothing since the last call."""
        return False

    def reset_statistics(self) -> None:
        """Discard what `detect_blank_collapse` has counted."""

    def prepare_saving(self) -> None:
        """Leave the recognizer ready to be saved."""
