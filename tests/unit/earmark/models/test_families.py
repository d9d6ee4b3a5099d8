"""Selection of a model family, and the errors for checkpoints that none can load."""

import json

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from earmark.errors import ModelError
from earmark.inference.loading import find_model_family
from earmark.inference.model import load_model
from earmark.models.base import BareEncoderError, UnsupportedModelError
from tests.support.models.random_checkpoints import write_khmer_checkpoint

TINY_HUBERT = {
    "num_hidden_layers": 1,
    "hidden_size": 48,
    "intermediate_size": 48,
    "conv_dim": 7 * (16,),
}


@pytest.fixture
def hubert_directory(tmp_path):
    return write_khmer_checkpoint(tmp_path / "hubert", **TINY_HUBERT)


def require_unsupported_error(path, message):
    with pytest.raises(UnsupportedModelError, match=message) as error_info:
        load_model(path)
    assert "not supported" in str(error_info.value)
    assert "damaged" not in str(error_info.value)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model_type": "speech_to_text", "architectures": ["Speech2TextModel"]}, "Speech2TextModel"),
        ({"model_type": "bert"}, "bert"),
        ({"model_type": "custom_speech", "architectures": ["CustomForCTC"]}, "custom_speech"),
    ],
)
def test_unsupported_architecture_is_named(tmp_path, config, message):
    (tmp_path / "config.json").write_text(json.dumps(config))
    require_unsupported_error(tmp_path, message)


def test_encoder_without_ctc_head_is_unsupported(tmp_path):
    transformers.HubertModel(transformers.HubertConfig(**TINY_HUBERT)).save_pretrained(tmp_path)
    with pytest.raises(BareEncoderError, match="no CTC head"):
        load_model(tmp_path)


def test_unknown_weight_file_is_unsupported(tmp_path):
    torch.save({"layer.weight": torch.zeros(1)}, tmp_path / "other.pt")
    require_unsupported_error(tmp_path / "other.pt", "not a GigaAM CTC checkpoint")


def test_missing_weights_are_reported_as_damage(hubert_directory):
    weights_path = hubert_directory / "model.safetensors"
    weights = {key: value.clone() for key, value in load_file(weights_path).items()}
    del weights["hubert.encoder.layer_norm.bias"]
    save_file(weights, weights_path)
    with pytest.raises(ModelError, match=r"is damaged: it lacks 1 of its weights, such as hubert\.encoder"):
        load_model(hubert_directory)


@pytest.mark.parametrize("file_name", ["config.json", "model.safetensors", "vocab.json"])
def test_truncated_file_is_reported_as_damage(hubert_directory, file_name):
    path = hubert_directory / file_name
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(ModelError, match="is damaged"):
        load_model(hubert_directory)


@pytest.mark.parametrize("device", ["gpu", "cuda:99"])
def test_invalid_device_is_named(hubert_directory, device):
    with pytest.raises(ModelError, match=device) as error_info:
        load_model(hubert_directory, device=device)
    assert "damaged" not in str(error_info.value)


def test_training_downloads_no_gpu_kernels(hubert_directory):
    assert not load_model(hubert_directory).recognizer.module.train().use_kernels


def test_family_is_found_without_downloading(catalog, fake_hub, hubert_directory):
    names = ["uzbek-600m", "sorani", str(hubert_directory)]
    families = [find_model_family(catalog.resolve_model(name)) for name in names]
    assert [family.name for family in families] == ["gigaam", "whisper", "transformers_ctc"]
    assert find_model_family(catalog.resolve_model("owner/unknown")) is None
    assert fake_hub.served_files == []
