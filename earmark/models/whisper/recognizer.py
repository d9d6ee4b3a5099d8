"""Loading, prompting and saving of Whisper. It decodes greedily, without timestamp tokens."""

import copy
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationConfig, WhisperForConditionalGeneration
from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

from earmark.audio.samples import Waveform, to_samples
from earmark.audio.segmentation import find_split_point
from earmark.decoding.hotwords import Glossary
from earmark.kernels.device import configure_torch, list_fast_compute_types, select_device
from earmark.kernels.parallel import map_over_cores
from earmark.kernels.quantization import convert_precision, count_float32_bytes
from earmark.models.base import (
    CheckpointInfo,
    InferenceConfig,
    InvalidCheckpointError,
    LoadOptions,
    UnsupportedModelError,
)
from earmark.models.transformers_loader import load_pretrained, save_pretrained
from earmark.models.whisper.alignment import align_words
from earmark.models.whisper.decoder import CachedDecoder
from earmark.models.whisper.encoder import ENCODER_FRAME_SAMPLES, WINDOW_SAMPLES, EncoderOutput, run_encoder
from earmark.models.whisper.generation import (
    GeneratedSequence,
    TokenConstraints,
    compute_token_budget,
    generate_greedily,
)
from earmark.models.whisper.windows import split_sequence
from earmark.transcript import ComputeType, Hypothesis, concatenate_hypotheses

FALLBACK_LANGUAGE_TOKENS = {"ckb": "fa", "jv": "jw", "nb": "no"}  # for codes that Whisper has no token for
MIN_MULTILINGUAL_VOCABULARY_SIZE = 51865
ENGLISH_ONLY_END_TOKEN_ID = 50256
# The limit on the cross-attention cache of the clips that are decoded together, by device type.
MAX_CACHE_BYTES = {"cpu": 0.9e9, "cuda": 2e9, "mps": 0.9e9}
# A shorter segment that receives no word is usually noise, for which Whisper alone would invent text.
MIN_RETRY_SAMPLES = to_samples(2)
MIN_SPEECH_CONFIDENCE = 0.1  # the first word of invented text has about 0.05

_LANGUAGE_TOKEN_PATTERN = re.compile(r"<\|([a-z]{2,3})\|>")
_TIMESTAMP_TOKEN_PATTERN = re.compile(r"<\|\d+\.\d+\|>")


class WhisperRecognizer:
    """Runs a WhisperForConditionalGeneration checkpoint."""

    max_input_samples = WINDOW_SAMPLES
    supports_hotwords = False

    def __init__(self, checkpoint: CheckpointInfo, options: LoadOptions) -> None:
        """Load `checkpoint` in float32. `options.whisper_token` overrides its stored language token."""
        configure_torch()
        self.device = select_device(options.device)
        self._loaded_module, self.feature_extractor, self.tokenizer = load_pretrained(
            WhisperForConditionalGeneration, checkpoint, self.device, keep_fp16=True
        )
        self.size_bytes = count_float32_bytes(self._loaded_module)
        self._memoize_tensors = options.memoize_tensors
        # IDs come from the tokenizer, because the generation configs of older fine-tunes lack them.
        self._token_ids: dict[str, int] = self.tokenizer.get_vocab()
        if "<|notimestamps|>" not in self._token_ids:
            raise InvalidCheckpointError("its tokenizer files are missing")
        self.end_token_id = self._token_ids["<|endoftext|>"]
        vocabulary_size: int = self._loaded_module.config.vocab_size
        # Added tokens can give an English-only model the size of a multilingual one.
        self.is_multilingual = (
            vocabulary_size >= MIN_MULTILINGUAL_VOCABULARY_SIZE
            and self.end_token_id != ENGLISH_ONLY_END_TOKEN_ID
        )
        self.language_token_ids = {  # including any that a fine-tune has added
            match[1]: token_id
            for token, token_id in sorted(self._token_ids.items(), key=lambda item: item[1])
            if token_id < vocabulary_size and (match := _LANGUAGE_TOKEN_PATTERN.fullmatch(token))
        }
        self.added_token_ids = self._list_added_text_tokens()
        stored_token = getattr(self._loaded_module.generation_config, "language", None)
        self.language_token = self._parse_language_token(options.whisper_token or stored_token)
        self.subsample_padding = False
        self._has_int8_cache = False
        self.candidate_configs = _list_candidate_configs(self.device)

    @cached_property
    def module(self) -> Any:
        """The transformers model. An fp16 file is widened on first use, which an int8 variant avoids."""
        with torch.inference_mode(False):  # so that the parameters can be trained
            return self._loaded_module.float()

    def create_variant(self, config: InferenceConfig) -> Self:
        """Return a copy with the compute type and the padding subsampling of `config`."""
        variant = copy.copy(self)
        # Fine-tuning replaces `module`.
        uses_module = config.compute_type is ComputeType.FLOAT32 or "module" in vars(self)
        variant.module = variant._loaded_module = convert_precision(
            self.module if uses_module else self._loaded_module,
            config.compute_type,
            memoize_tensors=self._memoize_tensors,
        )
        variant.subsample_padding = config.subsample_padding
        variant._has_int8_cache = config.compute_type is ComputeType.INT8
        return variant

    def select_language_token(self, language: str | None) -> str | None:
        """Return the model's fixed token, or else that of `language`. None requests language detection."""
        candidates = (self.language_token, language, FALLBACK_LANGUAGE_TOKENS.get(language or ""))
        return next((token for token in candidates if token in self.language_token_ids), None)

    def build_prompt(self, language_token: str) -> list[int]:
        """Return the token IDs that start a transcription with `language_token`."""
        prompt = [self._token_ids["<|startoftranscript|>"]]
        if self.is_multilingual:
            prompt += [self.language_token_ids[language_token], self._token_ids["<|transcribe|>"]]
        return [*prompt, self._token_ids["<|notimestamps|>"]]

    def encode_clips(self, clips: Sequence[Waveform], subsample_padding: bool) -> EncoderOutput:
        """Run the encoder on `clips` as one batch."""
        encoder = self.module.model.encoder
        return run_encoder(encoder, self.feature_extractor, clips, self.device, subsample_padding)

    def detect_language_tokens(self, decoder: CachedDecoder) -> list[str]:
        """Return the most probable language token of each clip. `decoder` consumes the start token."""
        start_id = self._token_ids["<|startoftranscript|>"]
        logits, _ = decoder.predict_next_token(
            torch.full((decoder.batch_size, 1), start_id, device=self.device)
        )
        codes = list(self.language_token_ids)
        best_indices = logits[:, list(self.language_token_ids.values())].argmax(dim=-1)
        return [codes[index] for index in best_indices.tolist()]

    def transcribe(
        self, clips: Sequence[Waveform], language: str | None, glossary: Glossary | None = None
    ) -> list[Hypothesis]:
        """Return a hypothesis for each of `clips`. `glossary` does not bias Whisper's decoding."""
        return [
            self._transcribe_in_halves(clip, language)
            if self._has_overflowed(sequence)
            else self._create_hypothesis(sequence, clip)
            for clip, sequence in zip(clips, self._generate_sequences(clips, language), strict=True)
        ]

    def transcribe_windows(
        self, windows: Sequence[Sequence[Waveform]], language: str | None
    ) -> list[Hypothesis]:
        """Decode the clips of each of `windows` joined, and return a hypothesis for each clip, in order.

        A clip is decoded again alone if its window did not end normally, or if it seems to have been skipped.
        """
        clips = [clip for window in windows for clip in window]
        sequences = self._generate_sequences([np.concatenate(window) for window in windows], language)
        hypotheses: list[Hypothesis | None] = []
        for window, sequence in zip(windows, sequences, strict=True):
            if not sequence.has_end_token:
                hypotheses += [None] * len(window)
                continue
            parts = split_sequence(self.tokenizer, sequence, [len(clip) for clip in window])
            hypotheses += [
                self._create_hypothesis(part, clip) if part.tokens or len(clip) < MIN_RETRY_SAMPLES else None
                for part, clip in zip(parts, window, strict=True)
            ]
        failed_clips = [clip for clip, hypothesis in zip(clips, hypotheses, strict=True) if not hypothesis]
        retries = iter(self.transcribe(failed_clips, language) if failed_clips else ())
        return [hypothesis or next(retries) for hypothesis in hypotheses]

    @torch.inference_mode()
    def transcribe_continuation(
        self, context: Sequence[tuple[Waveform, str]], clip: Waveform, language: str | None
    ) -> Hypothesis:
        """Decode `clip` joined to the preceding clips of `context`, whose texts are a forced prefix.

        The prefix takes one decoder step. If no text follows it, or a loop does, `clip` is decoded alone.
        """
        context_text = "".join(f" {text}" for _, text in context)
        prefix = self.tokenizer.encode(context_text, add_special_tokens=False, split_special_tokens=True)
        if len(prefix) > self._count_free_positions() // 2:
            if len(context) == 1:
                return self.transcribe([clip], language)[0]
            return self.transcribe_continuation(context[1:], clip, language)
        window = np.concatenate([*(context_clip for context_clip, _ in context), clip])
        (sequence,) = self._generate_batch([clip], self._encode_rows([window]), language, prefix)
        if not sequence.has_end_token or not sequence.tokens:
            (hypothesis,) = self.transcribe([clip], language)
            is_short = len(clip) < MIN_RETRY_SAMPLES
            is_noise = is_short and all(
                word.confidence < MIN_SPEECH_CONFIDENCE for word in hypothesis.words[:1]
            )
            return Hypothesis() if is_noise else hypothesis
        start_frame = (len(window) - len(clip)) // ENCODER_FRAME_SAMPLES
        sequence.attention = [step[start_frame:] for step in sequence.attention]
        return self._create_hypothesis(sequence, clip)

    def save(self, directory: Path) -> None:
        """Write a checkpoint that plain transformers loads, and that defaults to this model's language."""
        # Private keys are dropped: one marks the config as derived, and transformers would then rebuild it.
        stored_values = self.module.generation_config.to_diff_dict()
        values = {key: value for key, value in stored_values.items() if not key.startswith("_")}
        values["no_timestamps_token_id"] = self._token_ids["<|notimestamps|>"]
        values["forced_decoder_ids"] = None
        if self.is_multilingual:
            values.update(
                is_multilingual=True,
                language=self.language_token,
                task="transcribe",
                lang_to_id={f"<|{code}|>": token_id for code, token_id in self.language_token_ids.items()},
                task_to_id={task: self._token_ids[f"<|{task}|>"] for task in ("transcribe", "translate")},
            )
        self.module.generation_config = GenerationConfig(**values)
        self.module.config.forced_decoder_ids = None
        save_pretrained(directory, self.module, self.feature_extractor, self.tokenizer)

    def _list_added_text_tokens(self) -> list[int]:
        """Return the IDs of the text tokens that were added after Whisper's control tokens."""
        token_ids = []
        prompt_token_ids = {self.tokenizer.pad_token_id, *self.language_token_ids.values()}
        for token_id, token in self.tokenizer.added_tokens_decoder.items():
            is_control_token = (
                token_id <= self._token_ids["<|notimestamps|>"]
                or token_id in prompt_token_ids
                or _TIMESTAMP_TOKEN_PATTERN.fullmatch(token.content)
                or (token.special and token.content.startswith("<|"))
            )
            if not is_control_token and token_id < self._loaded_module.config.vocab_size:
                token_ids.append(token_id)
        return sorted(token_ids)

    def _parse_language_token(self, value: str | None) -> str | None:
        """Return the code for `value`, which is a code, a token such as "<|fa|>", or a language's name."""
        name = (value or "").strip("<|>")
        if not name:
            return None
        token: str = TO_LANGUAGE_CODE.get(name.lower(), name)
        if token not in self.language_token_ids:
            raise UnsupportedModelError(f"Whisper has no language token {token!r}")
        return token

    def _encode_rows(self, clips: Sequence[Waveform]) -> list[tuple[Tensor, Tensor]]:
        """Return the hidden states and the attention bias of each of `clips`."""
        return list(zip(*self.encode_clips(clips, self.subsample_padding), strict=True))

    @torch.inference_mode()
    def _generate_sequences(self, clips: Sequence[Waveform], language: str | None) -> list[GeneratedSequence]:
        layer_count = self.module.config.decoder_layers  # also widens the weights before the workers start
        encoded_clips = map_over_cores(self._encode_rows, clips, self.device)
        pending_indices = sorted(range(len(clips)), key=lambda index: -len(clips[index]))
        sequences: dict[int, GeneratedSequence] = {}
        while pending_indices:
            longest_states, _ = encoded_clips[pending_indices[0]]
            element_bytes = 1 if self._has_int8_cache else longest_states.element_size()
            cache_bytes_per_clip = 2 * layer_count * longest_states.numel() * element_bytes
            batch_size = max(1, int(MAX_CACHE_BYTES[self.device.type] / cache_bytes_per_clip))
            indices = pending_indices[:batch_size]
            del pending_indices[:batch_size]
            batch_sequences = self._generate_batch(
                [clips[index] for index in indices], [encoded_clips[index] for index in indices], language
            )
            sequences.update(zip(indices, batch_sequences, strict=True))
        return [sequences[index] for index in range(len(clips))]

    def _generate_batch(
        self,
        clips: Sequence[Waveform],
        encoded_clips: Sequence[tuple[Tensor, Tensor]],
        language: str | None,
        prefix: Sequence[int] = (),
    ) -> list[GeneratedSequence]:
        decoder = CachedDecoder(
            self.module,
            pad_sequence([states for states, _ in encoded_clips], batch_first=True),
            pad_sequence([bias for _, bias in encoded_clips], batch_first=True, padding_value=-torch.inf),
        )
        token = self.select_language_token(language) if self.is_multilingual else "en"
        language_tokens = [token] * len(clips) if token else self.detect_language_tokens(decoder)
        prompt_rows = [[*self.build_prompt(code), *prefix] for code in language_tokens]
        free_positions = self._count_free_positions() - len(prefix)
        max_tokens = [min(free_positions, compute_token_budget(len(clip))) for clip in clips]
        # Language detection consumes the start token.
        unread_prompts = torch.tensor(prompt_rows, device=self.device)[:, decoder.position :]
        constraints = self._get_token_constraints()
        if prefix:  # the text may end directly after it
            constraints = replace(constraints, initially_suppressed_ids=[])
        return generate_greedily(decoder, unread_prompts, max_tokens, constraints)

    def _count_free_positions(self) -> int:
        return int(self.module.config.max_target_positions) - len(self.build_prompt("en"))

    def _has_overflowed(self, sequence: GeneratedSequence) -> bool:
        """Return whether there was more speech than the decoder has positions for."""
        return len(sequence.tokens) >= self._count_free_positions()

    def _create_hypothesis(self, sequence: GeneratedSequence, clip: Waveform) -> Hypothesis:
        words = align_words(self.tokenizer, sequence, len(clip))
        return Hypothesis(words, has_repetition=not sequence.has_end_token)

    def _transcribe_in_halves(self, clip: Waveform, language: str | None) -> Hypothesis:
        split_index = find_split_point(clip)
        first, second = self.transcribe([clip[:split_index], clip[split_index:]], language)
        return concatenate_hypotheses(first, second, split_index)

    def _get_token_constraints(self) -> TokenConstraints:
        config = self.module.generation_config
        control_token_ids = set(range(self.end_token_id + 1, self.module.config.vocab_size))
        control_token_ids.difference_update(self.added_token_ids)
        return TokenConstraints(
            self.end_token_id,
            suppressed_ids=[*(config.suppress_tokens or []), *control_token_ids],
            initially_suppressed_ids=list(config.begin_suppress_tokens or []),
        )


def _list_candidate_configs(device: torch.device) -> list[InferenceConfig]:
    """Return, on a CPU, the two fastest types with subsampled padding; then the most precise fast type."""
    compute_types = list_fast_compute_types(device)
    configs = []
    if device.type == "cpu":
        for compute_type in [*compute_types, ComputeType.FLOAT32][:2]:
            configs.append(InferenceConfig(compute_type, subsample_padding=True))
    if compute_types:
        configs.append(InferenceConfig(compute_types[-1]))
    return configs
