"""Real checkpoints, reference inference with plain transformers, and a checkpoint in the Sorani layout."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from earmark.audio.samples import SAMPLE_RATE, Waveform
from earmark.checkpoints.catalog import Catalog
from earmark.checkpoints.download import download_checkpoint

LORA_TARGET_MODULES = ["q_proj", "k_proj", "v_proj", "out_proj", "fc1", "fc2"]
KEYS_MISSING_FROM_LEGACY_CONFIGS = (
    "alignment_heads",
    "is_multilingual",
    "lang_to_id",
    "no_timestamps_token_id",
    "task_to_id",
)


def download_model(name: str) -> Path:
    """Return the local path of the bundled model `name`, downloading it if needed."""
    return download_checkpoint(Catalog().resolve_model(name))


def transcribe_with_transformers(name: str, clips: Sequence[Waveform]) -> list[str]:
    """Transcribe English `clips` one at a time, as the model card of `name` does."""
    import torch
    import transformers

    directory = download_model(name)
    is_whisper = name.startswith("whisper")
    model_class = transformers.WhisperForConditionalGeneration if is_whisper else transformers.AutoModelForCTC
    module = model_class.from_pretrained(directory)
    processor = transformers.AutoProcessor.from_pretrained(directory)
    texts = []
    for clip in clips:
        inputs = processor(clip, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        with torch.inference_mode():
            if is_whisper:
                token_ids = module.generate(inputs.input_features, language="en", task="transcribe")
                texts += processor.batch_decode(token_ids, skip_special_tokens=True)
            else:
                texts += processor.batch_decode(module(**inputs).logits.argmax(dim=-1))
    return texts


def write_sorani_checkpoint(directory: Path, legacy_generation_config: bool = False) -> Path:
    """Save whisper-tiny with a seeded LoRA merged in. A legacy generation config lists no languages."""
    import torch
    import transformers
    from peft import LoraConfig, get_peft_model

    base_directory = download_model("whisper-tiny")
    torch.manual_seed(0)
    peft_model: Any = get_peft_model(
        transformers.WhisperForConditionalGeneration.from_pretrained(base_directory),
        LoraConfig(r=32, lora_alpha=64, target_modules=LORA_TARGET_MODULES),
    )
    for name, parameter in peft_model.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(parameter, std=2e-4)
    peft_model.merge_and_unload().save_pretrained(directory)
    transformers.WhisperProcessor.from_pretrained(base_directory).save_pretrained(directory)
    if legacy_generation_config:
        config_path = directory / "generation_config.json"
        config = json.loads(config_path.read_text())
        for key in KEYS_MISSING_FROM_LEGACY_CONFIGS:
            config.pop(key, None)
        config_path.write_text(json.dumps(config))
    return directory


def write_bare_encoder(ctc_directory: Path, directory: Path) -> Path:
    """Save the CTC model in `ctc_directory` as a pretrained encoder is published: no head, no tokenizer."""
    import transformers

    module: Any = transformers.AutoModel.from_pretrained(ctc_directory)
    if hasattr(module, "masked_spec_embed"):
        module.masked_spec_embed.data.fill_(0.5)  # uninitialized if the checkpoint lacks it
    module.save_pretrained(directory)
    transformers.AutoFeatureExtractor.from_pretrained(ctc_directory).save_pretrained(directory)
    return directory
