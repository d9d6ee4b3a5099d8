"""Earmark's own wav2vec2 and HuBERT inference, compared with transformers on the same checkpoints."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from earmark.inference.model import load_model
from tests.support.models.random_checkpoints import create_probe_waveform, write_khmer_checkpoint

REPOSITORY_ROOT = Path(__file__).parents[4]
TINY_HUBERT = {"num_hidden_layers": 2, "hidden_size": 48, "intermediate_size": 48, "conv_dim": 7 * (16,)}
CLIPS = [create_probe_waveform(9000), create_probe_waveform(20_000)]


def assert_matches_transformers(directory, *, is_native=True):
    recognizer = load_model(directory, device="cpu").recognizer
    assert recognizer.supports_padding == is_native
    vocabulary = recognizer.vocabulary
    with torch.inference_mode():
        padded_log_probs = recognizer._compute_batch_log_probs(CLIPS)
    assert recognizer.module is not None  # switches to transformers
    assert not recognizer.supports_padding
    assert vocabulary == recognizer.vocabulary
    for actual, expected in zip(padded_log_probs, recognizer.compute_log_probs(CLIPS), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"do_stable_layer_norm": True, "conv_bias": True},
        {"feat_proj_layer_norm": False, "num_conv_pos_embeddings": 15},
    ],
)
def test_native_network_matches_transformers(tmp_path, overrides):
    assert_matches_transformers(write_khmer_checkpoint(tmp_path, blank_id=3, **TINY_HUBERT, **overrides))


def test_native_network_matches_transformers_on_released_finetune(tmp_path):
    shutil.copytree(REPOSITORY_ROOT / "tests/compatibility/data/finetuned-model", tmp_path / "model")
    assert_matches_transformers(tmp_path / "model")


def test_native_network_reads_legacy_names_and_token_files(tmp_path):
    directory = write_khmer_checkpoint(tmp_path, **TINY_HUBERT)
    weights = {
        key.replace("parametrizations.weight.original0", "weight_g").replace(
            "parametrizations.weight.original1", "weight_v"
        ): tensor.half()
        for key, tensor in load_file(directory / "model.safetensors").items()
    }
    save_file(weights, directory / "model.safetensors")
    (directory / "tokenizer_config.json").write_text('{"do_lower_case": true}')
    (directory / "special_tokens_map.json").write_text('{"pad_token": "[PAD]", "unk_token": "[UNK]"}')
    assert_matches_transformers(directory)


def test_unusual_checkpoint_is_left_to_transformers(tmp_path):
    assert_matches_transformers(
        write_khmer_checkpoint(tmp_path, hidden_act="relu", **TINY_HUBERT), is_native=False
    )


def test_standard_checkpoint_transcribes_without_importing_transformers(tmp_path):
    directory = write_khmer_checkpoint(tmp_path, **TINY_HUBERT)
    script = (
        "import sys, numpy; from earmark.inference.model import load_model;"
        "recognizer = load_model(sys.argv[1], device='cpu').recognizer;"
        "recognizer.transcribe([numpy.ones(9000, 'float32')], None);"
        "print(sorted({'transformers', 'torch._dynamo', 'sympy'} & sys.modules.keys()))"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", script, directory], cwd=REPOSITORY_ROOT, text=True
    )
    assert output.strip() == "[]"
