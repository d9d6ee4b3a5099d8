"""GigaAM checkpoint layouts and output formatting."""

import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from earmark.errors import ModelError
from earmark.inference.model import load_model
from earmark.models.base import FLOAT32_CONFIG
from earmark.models.gigaam.recognizer import capitalize_sentences
from earmark.transcript import Hypothesis, Word
from tests.support.models import random_checkpoints


class FileCreatingPickle:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_published_layouts_give_same_text(create_gigaam_checkpoint, tmp_path):
    weights = random_checkpoints.create_gigaam_checkpoint("tiny")["model"]
    base_directory = tmp_path / "base"
    base_directory.mkdir()
    prefixed_weights = {f"model.{key}": value for key, value in weights.items()}
    torch.save(prefixed_weights, base_directory / "pytorch_model.bin")
    decoding = {"vocabulary": random_checkpoints.GIGAAM_CHARACTERS}
    config = {"model_type": "gigaam", "cfg": {"model": {"cfg": {"decoding": decoding}}}}
    (base_directory / "config.json").write_text(json.dumps(config))
    save_file({key: value.contiguous() for key, value in weights.items()}, tmp_path / "bare.safetensors")
    paths = [
        create_gigaam_checkpoint("tiny"),
        base_directory,
        base_directory / "pytorch_model.bin",
        tmp_path / "bare.safetensors",
    ]
    clip = random_checkpoints.create_probe_waveform(64_000)
    texts = [load_model(path).transcribe([clip], FLOAT32_CONFIG)[0].text for path in paths]
    assert texts[0]
    assert texts == 4 * [texts[0]]


def test_checkpoint_cannot_run_code(tmp_path):
    checkpoint = random_checkpoints.create_gigaam_checkpoint("tiny")
    torch.save(checkpoint | {"config": FileCreatingPickle(tmp_path / "created")}, tmp_path / "best.pt")
    with pytest.raises(ModelError, match="damaged"):
        load_model(tmp_path / "best.pt")
    assert not (tmp_path / "created").exists()


def test_sentences_are_capitalized():
    hypothesis = Hypothesis(tuple(Word(text, 0, 1, 1) for text in ["o'g'lim,", "keldi.", "qachon?", "bugun"]))
    assert capitalize_sentences(hypothesis).text == "O'g'lim, keldi. Qachon? Bugun"
