"""Inference as each model card does it: one clip at a time, with unmodified layers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers

from benchmarks.timing import Engine
from earmark.audio.samples import SAMPLE_RATE, Waveform
from earmark.inference.model import load_model
from earmark.models.gigaam.recognizer import GigaAmRecognizer

REFERENCE_LOAD_OPTIONS: dict[str, Any] = {"dtype": torch.float32, "use_kernels": False}


def load_reference_gigaam(directory: Path, device: str = "cpu") -> GigaAmRecognizer:
    """Load the checkpoint in `directory` into Earmark's GigaAM network, using torch's own linear layers."""
    recognizer = load_model(directory, device=device).recognizer
    if not isinstance(recognizer, GigaAmRecognizer):
        raise TypeError(f"{directory} does not hold a GigaAM checkpoint.")
    for layer in recognizer.module.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.__class__ = torch.nn.Linear
    return recognizer


def create_gigaam_engine(directory: Path, device: str = "cpu") -> Engine:
    """Create the reference GigaAM engine. On CUDA it uses float16 autocast, as the upstream code does."""
    recognizer = load_reference_gigaam(directory, device)

    def transcribe(clips: Sequence[Waveform]) -> list[str]:
        with torch.autocast(device, torch.float16, enabled=device == "cuda"):
            return [recognizer.transcribe([clip], None)[0].text for clip in clips]

    return transcribe


def create_ctc_engine(directory: Path, device: str = "cpu") -> Engine:
    """Create an engine that decodes the transformers CTC checkpoint in `directory` greedily."""
    processor: Any = transformers.AutoProcessor.from_pretrained(directory)
    module = transformers.AutoModelForCTC.from_pretrained(directory, **REFERENCE_LOAD_OPTIONS).to(device)

    @torch.inference_mode()
    def transcribe_clip(clip: Waveform) -> str:
        inputs = processor(clip, sampling_rate=SAMPLE_RATE, return_tensors="pt").to(device)
        return str(processor.decode(module(**inputs).logits[0].argmax(dim=-1)))

    return lambda clips: [transcribe_clip(clip) for clip in clips]


def create_whisper_engine(directory: Path, device: str = "cpu", **generate_options: Any) -> Engine:
    """Create an engine that calls `generate` in English on the Whisper checkpoint in `directory`."""
    processor: Any = transformers.AutoProcessor.from_pretrained(directory)
    module = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(directory, **REFERENCE_LOAD_OPTIONS).to(
        device
    )

    def transcribe_clip(clip: Waveform) -> str:
        inputs = processor(clip, sampling_rate=SAMPLE_RATE, return_tensors="pt").to(device)
        token_ids = module.generate(**inputs, language="en", **generate_options)[0]
        return str(processor.decode(token_ids, skip_special_tokens=True))

    return lambda clips: [transcribe_clip(clip) for clip in clips]
