"""The GigaAM recipe: all weights, with SpecAugment on the log-mel features."""

from collections.abc import Sequence

import torch
from torch import Tensor

from earmark.models.gigaam.conformer import count_output_frames
from earmark.models.gigaam.recognizer import GigaAmRecognizer
from finetune.augmentation import SpecAugment
from finetune.config import TrainingOptions
from finetune.dataset import Corpus
from finetune.recipes.base import ParameterGroup
from finetune.recipes.ctc import CtcRecipe
from finetune.recipes.vocabulary import insert_classes
from finetune.training.batching import Batch

MEL_FRAMES_PER_SECOND = 100


class GigaAmRecipe(CtcRecipe):
    """Its defaults follow the Uzbek model card."""

    default_options = TrainingOptions(
        learning_rate=2e-5,
        head_lr_multiplier=30,
        head_only_steps=0,
        time_mask_fraction=0.05,
        feature_mask_fraction=0.125,
    )
    recognizer: GigaAmRecognizer

    def __init__(self, recognizer: GigaAmRecognizer, corpus: Corpus, options: TrainingOptions) -> None:
        super().__init__(recognizer, corpus, options)
        self.network.augment = SpecAugment(options, MEL_FRAMES_PER_SECOND, recognizer.device)

    def extend_vocabulary(self, characters: Sequence[str], source_classes: Sequence[int | None]) -> int:
        """Insert `characters` before the blank, which stays the last class."""
        insert_classes(self.recognizer.head, len(self.recognizer.characters), source_classes)
        self.recognizer.characters = [*self.recognizer.characters, *characters]
        return len(self.recognizer.characters)

    def count_frames(self, sample_count: int) -> int:
        """Count the 40 ms output frames."""
        return count_output_frames(sample_count)

    def prepare_inputs(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the waveforms and their sample counts."""
        device = self.recognizer.device
        sample_counts = torch.tensor(batch.sample_counts).to(device, non_blocking=True)
        return batch.waveforms.to(device, non_blocking=True), sample_counts

    def run_network(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        """Run the Conformer on waveforms."""
        log_probs: Tensor = self.network(inputs, lengths)[0]
        return log_probs

    def get_parameter_groups(self) -> list[ParameterGroup]:
        """Return the encoder, and the head, which learns faster only if it has new classes."""
        head_multiplier = self.options.head_lr_multiplier if self.derived_settings["new_symbols"] else 1
        return [
            ParameterGroup(list(self.network.encoder.parameters())),
            ParameterGroup(list(self.recognizer.head.parameters()), head_multiplier, is_head=True),
        ]
