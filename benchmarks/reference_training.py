"""The baseline for training speed: each stock model in a plain PyTorch loop."""

import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers
from peft import LoraConfig, get_peft_model
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from benchmarks.reference_inference import REFERENCE_LOAD_OPTIONS, load_reference_gigaam
from earmark.audio.samples import SAMPLE_RATE, Waveform
from finetune.config import TrainingOptions
from finetune.recipes.whisper import IGNORE_INDEX

Inputs = dict[str, Tensor]


class ReferenceModel(NamedTuple):
    """A stock model, with the collation that its data loader would do."""

    module: Any
    collate_inputs: Callable[[Sequence[Waveform], Sequence[str]], Inputs]
    compute_loss: Callable[[Inputs], Tensor]


def load_ctc(directory: Path, device: str) -> ReferenceModel:
    """Load a transformers CTC model with a frozen feature encoder."""
    module = transformers.AutoModelForCTC.from_pretrained(directory, **REFERENCE_LOAD_OPTIONS).to(device)
    module.freeze_feature_encoder()
    torch.nn.init.uniform_(module.base_model.masked_spec_embed)  # the checkpoint lacks it
    return _wrap_transformers_model(module, directory, str.upper, padding=True)


def load_whisper(directory: Path, device: str) -> ReferenceModel:
    """Load Whisper with the LoRA settings of the Sorani model card."""
    module = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(directory, **REFERENCE_LOAD_OPTIONS)
    options = TrainingOptions()
    config = LoraConfig(r=32, lora_alpha=options.lora_alpha, target_modules=list(options.lora_targets))
    return _wrap_transformers_model(get_peft_model(module.to(device), config), directory, str.lower)


def load_gigaam(directory: Path, device: str) -> ReferenceModel:
    """Load GigaAM with torch's own layers."""
    recognizer = load_reference_gigaam(directory, device)

    def collate_inputs(clips: Sequence[Waveform], texts: Sequence[str]) -> Inputs:
        return {
            "waveforms": pad_sequence([torch.tensor(clip) for clip in clips], batch_first=True),
            "sample_counts": torch.tensor([len(clip) for clip in clips]),
            "targets": torch.tensor([recognizer.characters.index(item) for item in "".join(texts).lower()]),
            "target_lengths": torch.tensor([len(text) for text in texts]),
        }

    def compute_loss(inputs: Inputs) -> Tensor:
        log_probs, frame_counts = recognizer.module(inputs["waveforms"], inputs["sample_counts"])
        return torch.nn.functional.ctc_loss(
            log_probs.transpose(0, 1),
            inputs["targets"],
            frame_counts,
            inputs["target_lengths"],
            blank=len(recognizer.characters),
            zero_infinity=True,
        )

    return ReferenceModel(recognizer.module, collate_inputs, compute_loss)


def _wrap_transformers_model(
    module: Any, directory: Path, convert_case: Callable[[str], str], **padding: bool
) -> ReferenceModel:
    processor: Any = transformers.AutoProcessor.from_pretrained(directory)

    def collate_inputs(clips: Sequence[Waveform], texts: Sequence[str]) -> Inputs:
        inputs = processor.feature_extractor(clips, sampling_rate=SAMPLE_RATE, return_tensors="pt", **padding)
        tokens = processor.tokenizer(
            list(map(convert_case, texts)), padding=True, return_tensors="pt", return_attention_mask=True
        )
        return {**inputs, "labels": tokens.input_ids.where(tokens.attention_mask == 1, IGNORE_INDEX)}

    return ReferenceModel(module, collate_inputs, lambda inputs: module(**inputs).loss)


class ReferenceLoop:
    """Fused AdamW with gradient clipping, under bf16 autocast on a GPU and in float32 on a CPU."""

    def __init__(self, model: ReferenceModel, device: str) -> None:
        self._model, self._device = model, device
        self._parameters = [tensor for tensor in model.module.train().parameters() if tensor.requires_grad]
        self._optimizer = torch.optim.AdamW(self._parameters, 1e-6, fused=True)

    def time_steps(self, steps: Iterable[Sequence[Inputs]]) -> float:
        """Train on `steps`, each a list of micro-batches, and return the elapsed seconds."""
        start_time = time.perf_counter()
        for micro_batches in steps:
            for inputs in micro_batches:
                on_device = {
                    name: tensor.to(self._device, non_blocking=True) for name, tensor in inputs.items()
                }
                with torch.autocast(self._device, torch.bfloat16, enabled=self._device == "cuda"):
                    loss = self._model.compute_loss(on_device)
                loss.backward()
            torch.nn.utils.clip_grad_norm_(self._parameters, 1.0)
            self._optimizer.step()
            self._optimizer.zero_grad()
        if self._device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter() - start_time
