"""The Whisper recipe: LoRA, which is merged into the weights at the end."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from peft import LoraConfig, get_peft_model
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from earmark.audio.loudness import normalize_loudness
from earmark.audio.samples import SAMPLE_RATE, Waveform
from earmark.datasets.loading import iter_utterance_audio
from earmark.errors import EarmarkError
from earmark.formats.manifest import ManifestEntry
from earmark.inference.batching import iter_windows
from earmark.models.whisper.decoder import CachedDecoder
from earmark.models.whisper.encoder import EncoderOutput
from earmark.models.whisper.recognizer import WhisperRecognizer
from earmark.transcript import Hypothesis
from finetune.augmentation import SpecAugment
from finetune.config import TrainingOptions
from finetune.dataset import Corpus
from finetune.recipes.base import InvalidExampleError, ParameterGroup, Recipe
from finetune.training.batching import Batch, pad_clips

IGNORE_INDEX = -100
MEL_FRAMES_PER_SECOND = 100
# Most clips train with subsampled padding. One in 24 keeps the whole window, as float32 inference does.
FULL_WINDOW_BATCH_PROBABILITY = 1 / 6
FULL_WINDOW_ROW_FRACTION = 1 / 4
TOKEN_SELECTION_CLIPS = 8
MAX_DETECTED_LANGUAGES = 4


class WhisperRecipe(Recipe):
    """Its LoRA settings are those of the Sorani model card."""

    default_options = TrainingOptions(
        learning_rate=1e-3, batch_seconds=40, speed_probability=0.5, gain_probability=1, noise_probability=0.3
    )
    recognizer: WhisperRecognizer

    def __init__(self, recognizer: WhisperRecognizer, corpus: Corpus, options: TrainingOptions) -> None:
        super().__init__()
        self.recognizer, self.options = recognizer, options
        module = recognizer.module
        recognizer.subsample_padding = True
        self.max_label_length: int = module.config.max_target_positions
        self.prompt_length = len(recognizer.build_prompt("en"))
        self._sample_counts: list[int] = []
        self.eval()
        if options.token and options.token not in recognizer.language_token_ids:
            raise EarmarkError(f"Whisper has no language token {options.token!r}.")
        recognizer.language_token = options.token or recognizer.language_token or self._select_token(corpus)
        self.derived_settings = {"token": recognizer.language_token}
        self.network: Any = module
        if options.lora_rank:
            # With the card's task type, PEFT would pass Whisper an argument that it refuses.
            config = LoraConfig(
                r=options.lora_rank,
                lora_alpha=options.lora_alpha,
                lora_dropout=options.lora_dropout,
                target_modules=list(options.lora_targets),
                # The embeddings of added tokens may be untrained, and LoRA alone cannot tell those apart.
                trainable_token_indices=recognizer.added_token_ids or None,
            )
            self.network = get_peft_model(module, config)
            for layer in module.modules():
                if hasattr(layer, "cast_input_dtype_enabled"):  # to float32, which autocast then undoes
                    layer.cast_input_dtype_enabled = False
        self.spec_augment = SpecAugment(options, MEL_FRAMES_PER_SECOND, recognizer.device)
        module.model.encoder.conv1.register_forward_pre_hook(self._mask_features)

    @torch.no_grad()
    def _select_token(self, corpus: Corpus) -> str | None:
        """Select the language token with the lowest loss. None prompts each row with its own language."""
        recognizer = self.recognizer
        languages = {utterance.entry.language for utterance in corpus.train}
        if not recognizer.is_multilingual:
            return "en"
        if languages <= set(recognizer.language_token_ids):
            return languages.pop() if len(languages) == 1 else None
        usable = [
            utterance.entry
            for utterance in corpus.dev or corpus.train
            if utterance.sample_count <= recognizer.max_input_samples
        ]
        entries = usable[:: max(1, len(usable) // TOKEN_SELECTION_CLIPS)][:TOKEN_SELECTION_CLIPS]
        if not entries:
            return None
        waveforms = dict(iter_utterance_audio(entries))
        clips = [normalize_loudness(waveforms[index]) for index in range(len(entries))]
        encoded = recognizer.encode_clips(clips, subsample_padding=True)
        detected = Counter(recognizer.detect_language_tokens(CachedDecoder(recognizer.module, *encoded)))
        candidates = {"en", *(token for token, _ in detected.most_common(MAX_DETECTED_LANGUAGES))}
        candidates |= {recognizer.select_language_token(language) or "en" for language in languages}
        # The start of a long text is enough for a comparison.
        texts = [self._tokenize_text(entry)[: self.max_label_length // 2] for entry in entries]

        def compute_loss(token: str) -> float:
            return self._compute_decoder_loss(
                encoded, [recognizer.build_prompt(token) + text for text in texts]
            ).item()

        return min(sorted(candidates), key=compute_loss)

    def _tokenize_text(self, entry: ManifestEntry) -> list[int]:
        # Whisper's transcripts start with a space. Text that looks like a control token stays text.
        text = f" {entry.language_rules.normalize_for_training(entry.text or '')}".rstrip()
        tokens: list[int] = self.recognizer.tokenizer.encode(
            text, add_special_tokens=False, split_special_tokens=True
        )
        return tokens

    def encode_label(self, entry: ManifestEntry, sample_count: int) -> list[int]:
        """Return the prompt that inference uses, the text, and one end token."""
        recognizer = self.recognizer
        prompt = recognizer.build_prompt(recognizer.select_language_token(entry.language) or "en")
        label = [*prompt, *self._tokenize_text(entry), recognizer.end_token_id]
        if max(label) >= recognizer.module.config.vocab_size:
            raise InvalidExampleError("its text has an added token that the model has no embedding for")
        if len(label) > self.max_label_length:
            raise InvalidExampleError(
                f"its text takes {len(label)} tokens, and Whisper holds {self.max_label_length}"
            )
        return label

    def allow_label_tokens(self, labels: Sequence[list[int]]) -> None:
        """Stop suppressing the tokens that `labels` use."""
        config = self.recognizer.module.generation_config
        texts = [label[self.prompt_length : -1] for label in labels]
        config.suppress_tokens = sorted(set(config.suppress_tokens or []).difference(*texts))
        first_tokens = {text[0] for text in texts if text}
        config.begin_suppress_tokens = sorted(set(config.begin_suppress_tokens or []) - first_tokens)

    def forward(self, batch: Batch) -> Tensor:
        """Return the summed cross-entropy of `batch`."""
        if torch.rand(()) < self.options.join_probability:
            batch = self.join_rows(batch)
        full_window_count = 0
        if torch.rand(()) < FULL_WINDOW_BATCH_PROBABILITY:
            full_window_count = int(len(batch) * FULL_WINDOW_ROW_FRACTION + torch.rand(()))
        parts = (
            (batch.select_rows(0, full_window_count), False),
            (batch.select_rows(full_window_count, len(batch)), True),
        )
        return torch.stack(
            [self._compute_loss(part, subsample) for part, subsample in parts if len(part)]
        ).sum()

    def join_rows(self, batch: Batch) -> Batch:
        """Join the rows of `batch` that share a prompt, so that the model keeps reading past a sentence."""
        window_samples, labels = self.recognizer.max_input_samples, batch.labels

        def get_window_share(row: int) -> int:
            """Return the row's share of the audio or of the tokens, whichever is larger, in samples."""
            return max(
                batch.sample_counts[row], -(-len(labels[row]) * window_samples // self.max_label_length)
            )

        windows = list(
            iter_windows(
                range(len(batch)),
                get_window_share,
                window_samples,
                lambda row: tuple(labels[row][: self.prompt_length]),
            )
        )
        clips = batch.get_clips()
        joined_clips = [np.concatenate([clips[row] for row in window]) for window in windows]
        joined_labels = [
            [
                *labels[window[0]][: self.prompt_length],
                *(token for row in window for token in labels[row][self.prompt_length : -1]),
                self.recognizer.end_token_id,
            ]
            for window in windows
        ]
        return replace(
            batch,
            waveforms=pad_clips(joined_clips, use_buckets=False),
            sample_counts=[len(clip) for clip in joined_clips],
            labels=joined_labels,
        )

    def _compute_loss(self, batch: Batch, subsample_padding: bool) -> Tensor:
        self._sample_counts = batch.sample_counts
        encoded = self.recognizer.encode_clips(batch.get_clips(), subsample_padding)
        return self._compute_decoder_loss(encoded, batch.labels)

    def _mask_features(self, _module: nn.Module, inputs: tuple[Tensor]) -> tuple[Tensor]:
        (features,) = inputs
        if not self.training:
            return inputs
        # One frame of padding stands for the rest of the window, so the padding stays unmasked.
        frame_counts = torch.tensor(self._sample_counts) * MEL_FRAMES_PER_SECOND // SAMPLE_RATE
        is_speech = (torch.arange(features.shape[2]) < frame_counts[:, None]).to(
            features.device, non_blocking=True
        )
        return (torch.where(is_speech[:, None], self.spec_augment(features), features),)

    def shift_labels(self, labels: Sequence[list[int]]) -> tuple[Tensor, Tensor]:
        """Return the decoder's inputs and targets on the CPU. Targets are masked by length, not by token."""
        tokens = [torch.tensor(label) for label in labels]
        inputs = pad_sequence([row[:-1] for row in tokens], True, padding_value=self.recognizer.end_token_id)
        targets = pad_sequence([row[1:] for row in tokens], True, padding_value=IGNORE_INDEX)
        targets[:, : self.prompt_length - 1] = IGNORE_INDEX  # the prompt is given, not predicted
        return inputs, targets

    def _compute_decoder_loss(self, encoded: EncoderOutput, labels: Sequence[list[int]]) -> Tensor:
        module = self.recognizer.module
        inputs, targets = self.shift_labels(labels)
        # Selecting by a mask on the GPU would wait for it.
        indices = (targets.flatten() != IGNORE_INDEX).nonzero()[:, 0]
        inputs, indices, targets = (
            tensor.to(module.device, non_blocking=True)
            for tensor in (inputs, indices, targets.flatten()[indices])
        )
        hidden_states, _ = CachedDecoder(module, *encoded).compute_hidden_states(inputs)
        logits = module.proj_out(hidden_states.flatten(0, 1).index_select(0, indices))
        return nn.functional.cross_entropy(logits.float(), targets, reduction="sum")

    def transcribe(self, clips: Sequence[Waveform], language: str | None) -> list[Hypothesis]:
        """Greedily decode `clips`, with subsampled padding."""
        return self.recognizer.transcribe(clips, language)

    def get_parameter_groups(self) -> list[ParameterGroup]:
        """Return the LoRA weights, or all weights if `lora_rank` is 0."""
        return [ParameterGroup([tensor for tensor in self.network.parameters() if tensor.requires_grad])]

    def prepare_saving(self) -> None:
        """Merge the LoRA weights."""
        if self.options.lora_rank:
            self.recognizer.module = self.network.merge_and_unload()
