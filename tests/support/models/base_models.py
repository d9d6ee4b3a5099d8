"""Tiny, randomly initialized checkpoints in the file layouts of MMS and of the pretrained encoders."""

import json
from pathlib import Path

import torch
import transformers
from safetensors.torch import save_file

from tests.support.datasets import TINY_CTC_CONFIG

MMS_REPOSITORY = "facebook/mms-1b-all"
MMS_SPECIAL_TOKENS = ("<pad>", "<s>", "</s>", "<unk>", "|")
MMS_ALPHABETS = {
    "eng": "abcdefghijklmnopqrstuvwxyz'",
    "fra": "éèàçabcdefghijklmnopqrstuvwxyz",
    "swh": "zyxwvutsrponmlkjihgfedcba",
    "lin": "ɛɔabdefgiklmnopstuvwyz",
    "uzb-script_cyrillic": "абвгдежзиклмнопрстуўқғҳ",
    "uzb-script_latin": "ʻabdefghijklmnopqrstuvxyz",
    "cak-dialect_central": "äabceijk",
    "cak-dialect_western": "ëabceijk",
}
_LARGE_WAV2VEC2_CONFIG = {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True}


def write_mms_checkpoint(directory: Path) -> Path:
    """Create `directory` with English weights, two adapter files per language, and a nested vocab.json."""
    directory.mkdir(exist_ok=True)
    vocabularies = {
        name: {token: index for index, token in enumerate([*MMS_SPECIAL_TOKENS, *alphabet])}
        for name, alphabet in MMS_ALPHABETS.items()
    }
    (directory / "vocab.json").write_text(json.dumps(vocabularies))
    special_tokens = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "<pad>", "unk_token": "<unk>"}
    (directory / "special_tokens_map.json").write_text(json.dumps(special_tokens))
    tokenizer_config = special_tokens | {
        "do_lower_case": False,
        "processor_class": "Wav2Vec2Processor",
        "target_lang": "eng",
        "tokenizer_class": "Wav2Vec2CTCTokenizer",
        "word_delimiter_token": "|",
    }
    (directory / "tokenizer_config.json").write_text(json.dumps(tokenizer_config))
    transformers.Wav2Vec2FeatureExtractor(return_attention_mask=True).save_pretrained(directory)

    torch.manual_seed(0)
    config = transformers.Wav2Vec2Config(
        vocab_size=len(vocabularies["eng"]), adapter_attn_dim=16, **_LARGE_WAV2VEC2_CONFIG, **TINY_CTC_CONFIG
    )
    module = transformers.Wav2Vec2ForCTC(config)
    module.save_pretrained(directory)
    torch.save(module.state_dict(), directory / "pytorch_model.bin")
    english_weights = {name: tensor.detach() for name, tensor in module._get_adapters().items()}
    for adapter_name, vocabulary in vocabularies.items():
        weights = english_weights
        if adapter_name != "eng":
            weights = {name: 0.3 * torch.randn_like(tensor) for name, tensor in english_weights.items()}
            weights["lm_head.weight"] = 0.3 * torch.randn(len(vocabulary), config.hidden_size)
            weights["lm_head.bias"] = torch.zeros(len(vocabulary))
        save_file(weights, directory / f"adapter.{adapter_name}.safetensors")
        torch.save(weights, directory / f"adapter.{adapter_name}.bin")
    return directory


def write_mhubert_encoder(directory: Path) -> Path:
    """Create `directory` with a HubertModel in both weight formats, beside its fairseq checkpoint."""
    torch.manual_seed(0)
    module = transformers.HubertModel(transformers.HubertConfig(**TINY_CTC_CONFIG))
    module.save_pretrained(directory)
    for file_name in ("pytorch_model.bin", "checkpoint_best.pt"):
        torch.save(module.state_dict(), directory / file_name)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(directory)
    return directory


def write_xls_r_encoder(directory: Path) -> Path:
    """Create `directory` with a Wav2Vec2ForPreTraining in pytorch_model.bin, with legacy weight norm keys."""
    torch.manual_seed(0)
    config = transformers.Wav2Vec2Config(
        architectures=["Wav2Vec2ForPreTraining"], **_LARGE_WAV2VEC2_CONFIG, **TINY_CTC_CONFIG
    )
    config.save_pretrained(directory)
    weights = {}
    for name, tensor in transformers.Wav2Vec2ForPreTraining(config).state_dict().items():
        legacy_name = name.replace("parametrizations.weight.original0", "weight_g")
        weights[legacy_name.replace("parametrizations.weight.original1", "weight_v")] = tensor
    torch.save(weights, directory / "pytorch_model.bin")
    transformers.Wav2Vec2FeatureExtractor(return_attention_mask=True).save_pretrained(directory)
    return directory


def write_w2v_bert_encoder(directory: Path) -> Path:
    """Create `directory` with a Wav2Vec2BertModel whose vocab_size is null, beside its fairseq checkpoint."""
    torch.manual_seed(0)
    config = transformers.Wav2Vec2BertConfig(num_hidden_layers=1, hidden_size=32, intermediate_size=32)
    module = transformers.Wav2Vec2BertModel(config)
    module.save_pretrained(directory)
    torch.save(module.state_dict(), directory / "conformer_shaw.pt")
    transformers.SeamlessM4TFeatureExtractor().save_pretrained(directory)
    return directory
