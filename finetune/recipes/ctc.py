"""What the CTC families share in training: labels, the loss, and the detection of a collapse to blanks."""

from abc import abstractmethod
from collections.abc import Sequence
from itertools import chain, pairwise

import numpy as np
import torch
from torch import Tensor, nn

from earmark.audio.samples import SAMPLE_RATE, Waveform
from earmark.decoding.ctc import decode_ctc
from earmark.formats.manifest import ManifestEntry
from earmark.languages.normalization import PUNCTUATION
from earmark.models.ctc import CtcRecognizer
from earmark.transcript import Hypothesis
from finetune.config import TrainingOptions
from finetune.dataset import Corpus
from finetune.punctuation import has_mixed_case
from finetune.recipes.base import InvalidExampleError, Recipe
from finetune.recipes.vocabulary import NEW_HEAD_TEXT_FRACTION, find_new_characters, find_similar_class
from finetune.training.batching import Batch, pad_clips
from finetune.training.cuda_graphs import CudaGraphCache

MIN_TRAINING_SAMPLES = SAMPLE_RATE // 4
# Non-blank frames per label token.
MIN_HEALTHY_EMISSION_RATE = 0.5
MAX_COLLAPSED_EMISSION_RATE = 0.05
MIN_HEALTHY_CHECKS = 20  # before a new head, which starts with blanks only, can count as collapsed


class CtcRecipe(Recipe):
    """A subclass provides the frozen feature extraction and the trainable network."""

    recognizer: CtcRecognizer
    supports_cuda_graphs = True

    def __init__(self, recognizer: CtcRecognizer, corpus: Corpus, options: TrainingOptions) -> None:
        super().__init__()
        self.recognizer, self.options = recognizer, options
        self.network = recognizer.module
        old_vocabulary = list(recognizer.vocabulary)
        characters, text_fraction = find_new_characters(corpus.train, old_vocabulary)
        source_classes = [
            find_similar_class(character, old_vocabulary) if options.copy_similar_characters else None
            for character in characters
        ]
        self.blank_id = self.extend_vocabulary(characters, source_classes)
        self.vocabulary = list(recognizer.vocabulary)
        self.token_ids = {token: index for index, token in enumerate(self.vocabulary) if len(token) == 1}
        self.has_new_head = text_fraction > NEW_HEAD_TEXT_FRACTION
        all_tokens = "".join(old_vocabulary)
        self.emits_formatting = has_mixed_case(all_tokens) or not set(all_tokens).isdisjoint(PUNCTUATION)
        self.derived_settings = {"new_symbols": list(characters), "new_head": self.has_new_head}
        self._is_head_only = False
        self._healthy_check_count = 0
        self.eval()  # as the network is, so that the first step switches both to training
        self.reset_statistics()

    @abstractmethod
    def extend_vocabulary(self, characters: Sequence[str], source_classes: Sequence[int | None]) -> int:
        """Add `characters` to the recognizer, and return the class of the blank."""

    @abstractmethod
    def count_frames(self, sample_count: int) -> int:
        """Count the output frames for `sample_count` samples."""

    @abstractmethod
    def prepare_inputs(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the padded inputs of `run_network` and their lengths, on the device."""

    @abstractmethod
    def run_network(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        """Return float32 log-probabilities shaped (batch, frames, classes)."""

    def encode_label(self, entry: ManifestEntry, sample_count: int) -> list[int]:
        """Return one class per character of the normalized text."""
        text = entry.language_rules.normalize_for_training(entry.text or "", self.token_ids)
        if unknown := sorted(set(text) - set(self.token_ids)):
            raise InvalidExampleError(f"the model's vocabulary lacks {' '.join(unknown)}")
        # A blank must separate two equal tokens.
        required_frames = len(text) + sum(first == second for first, second in pairwise(text))
        if sample_count < MIN_TRAINING_SAMPLES or self.count_frames(sample_count) < required_frames:
            raise InvalidExampleError("the clip is too short for its text")
        return [self.token_ids[character] for character in text]

    def forward(self, batch: Batch) -> Tensor:
        """Return the summed CTC loss of `batch`."""
        tokens = torch.tensor(list(chain.from_iterable(batch.labels)), dtype=torch.long)
        targets = tokens.to(self.recognizer.device, non_blocking=True)
        inputs = self.prepare_inputs(batch)
        if self.cuda_graphs and self.supports_cuda_graphs:
            log_probs = self.cuda_graphs.run_network(self.run_network, *inputs)
        else:
            log_probs = self.run_network(*inputs)
        frame_counts = [min(self.count_frames(length), log_probs.shape[1]) for length in batch.sample_counts]
        # The shortest clip's frames are the ones that are padding in no row.
        self._emitted_count += (log_probs[:, : min(frame_counts)].argmax(dim=-1) != self.blank_id).sum()
        self._expected_count += len(tokens) * min(frame_counts) * len(batch) / sum(frame_counts)
        # Speed perturbation can leave a clip too few frames for its label, which makes its loss infinite.
        return nn.functional.ctc_loss(
            log_probs.transpose(0, 1),
            targets,
            frame_counts,  # type: ignore[arg-type]
            [len(label) for label in batch.labels],  # type: ignore[arg-type]
            self.blank_id,
            reduction="sum",
            zero_infinity=True,
        )

    @torch.no_grad()
    def compute_log_probs(self, clips: Sequence[Waveform]) -> list[np.ndarray]:
        """Compute each clip's (frames, classes) log-probabilities with the present weights, in one batch."""
        waveforms = pad_clips(clips, use_buckets=self.recognizer.device.type == "cuda")
        batch = Batch(waveforms, [len(clip) for clip in clips], [])
        log_probs = self.run_network(*self.prepare_inputs(batch)).cpu().numpy()
        return [row[: self.count_frames(len(clip))] for row, clip in zip(log_probs, clips, strict=True)]

    def transcribe(self, clips: Sequence[Waveform], language: str | None) -> list[Hypothesis]:
        """Greedily decode `clips`, with no language model."""
        pairs = zip(self.compute_log_probs(clips), clips, strict=True)
        return [decode_ctc(log_probs, self.vocabulary, len(clip)) for log_probs, clip in pairs]

    def set_head_only(self, is_head_only: bool) -> None:
        """Freeze or unfreeze everything but the head."""
        if is_head_only != self._is_head_only:
            self._is_head_only = is_head_only
            for group in self.get_parameter_groups():
                for parameter in group.parameters:
                    parameter.requires_grad = group.is_head or not is_head_only
            if self.cuda_graphs:
                self.cuda_graphs = CudaGraphCache()

    def detect_blank_collapse(self) -> bool:
        """Return whether the model emits almost only blanks, after it has emitted text."""
        if not self._expected_count:
            return False
        emission_rate = float(self._emitted_count) / self._expected_count
        self.reset_statistics()
        if emission_rate > MIN_HEALTHY_EMISSION_RATE and not self._is_head_only:
            self._healthy_check_count += 1
        has_emitted_text = self._healthy_check_count >= (MIN_HEALTHY_CHECKS if self.has_new_head else 1)
        return has_emitted_text and emission_rate < MAX_COLLAPSED_EMISSION_RATE

    def reset_statistics(self) -> None:
        """Discard the counts of emitted and expected tokens."""
        self._emitted_count = torch.zeros((), dtype=torch.long, device=self.recognizer.device)
        self._expected_count = 0.0
