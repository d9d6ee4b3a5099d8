"""The cache of int8 weights, with real checkpoints and files."""

import os
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save

from earmark.inference.model import load_model
from earmark.inference.weight_cache import WeightCache
from earmark.kernels import quantization
from earmark.kernels.device import get_cpu_features
from earmark.models.base import InferenceConfig
from earmark.settings import DataDirectory
from earmark.transcript import ComputeType
from tests.support.models.random_checkpoints import create_probe_waveform, write_gigaam_checkpoint

pytestmark = pytest.mark.skipif(not get_cpu_features().has_onednn, reason="needs int8 on a CPU")


@pytest.fixture
def data_directory(tmp_path):
    return DataDirectory(tmp_path / "data")


@pytest.fixture
def checkpoint_path(tmp_path):
    load_model(write_gigaam_checkpoint(tmp_path / "published", "tiny")).recognizer.save(tmp_path / "model")
    return tmp_path / "model"


def compute_int8_output(checkpoint_path, weight_cache=None):
    recognizer = load_model(checkpoint_path, device="cpu", weight_cache=weight_cache).recognizer
    variant = recognizer.create_variant(InferenceConfig(ComputeType.INT8))
    return variant.compute_log_probs([create_probe_waveform(8000)])[0]


def list_cached_files(data_directory):
    return sorted(data_directory.weight_cache_directory.iterdir())


def test_second_start_gives_same_output_without_converting(checkpoint_path, data_directory, monkeypatch):
    expected = compute_int8_output(checkpoint_path, WeightCache(data_directory))
    monkeypatch.delattr(quantization, "_quantize_layers")
    np.testing.assert_array_equal(compute_int8_output(checkpoint_path, WeightCache(data_directory)), expected)


def test_rewritten_checkpoint_with_same_size_and_modification_time_replaces_entry(
    checkpoint_path, data_directory
):
    original_output = compute_int8_output(checkpoint_path, WeightCache(data_directory))
    weights_path = checkpoint_path / "model.safetensors"
    status = weights_path.stat()
    weights_path.write_bytes(save({key: tensor * 0.9 for key, tensor in load_file(weights_path).items()}))
    os.utime(weights_path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert weights_path.stat().st_size == status.st_size
    output = compute_int8_output(checkpoint_path, WeightCache(data_directory))
    np.testing.assert_array_equal(output, compute_int8_output(checkpoint_path))
    assert not np.array_equal(output, original_output)
    assert len(list_cached_files(data_directory)) == 1


@pytest.mark.parametrize(
    "damage_content",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content[: len(content) // 2] + bytes(4096) + content[len(content) // 2 + 4096 :],
    ],
    ids=["empty", "truncated", "zeroed-block"],
)
def test_damaged_file_is_converted_again(checkpoint_path, data_directory, damage_content):
    expected = compute_int8_output(checkpoint_path, WeightCache(data_directory))
    (path,) = list_cached_files(data_directory)
    damaged_content = damage_content(path.read_bytes())
    path.write_bytes(damaged_content)
    np.testing.assert_array_equal(compute_int8_output(checkpoint_path, WeightCache(data_directory)), expected)
    assert path.read_bytes() != damaged_content


def test_unwritable_cache_only_logs_warning(checkpoint_path, data_directory, caplog):
    data_directory.create_root()
    data_directory.weight_cache_directory.write_text("not a directory")
    output = compute_int8_output(checkpoint_path, WeightCache(data_directory))
    np.testing.assert_array_equal(output, compute_int8_output(checkpoint_path))
    assert "could not be cached" in caplog.text


def test_least_recently_used_entry_is_evicted(tmp_path, data_directory):
    cache = WeightCache(data_directory, max_bytes=250_000)
    converted_names = []

    def load_tensors(name, byte_count=100_000):
        def convert_tensors():
            converted_names.append(name)
            return {"weight": torch.zeros(byte_count, dtype=torch.int8)}

        for path in data_directory.weight_cache_directory.glob("*"):  # file times are coarser than this test
            os.utime(path, (0, path.stat().st_mtime - 1))
        (tmp_path / name).mkdir(exist_ok=True)
        cache.create_memoizer(tmp_path / name)(convert_tensors)

    for name in "abacab":
        load_tensors(name)
    load_tensors("oversized", 300_000)
    assert converted_names == ["a", "b", "c", "b", "oversized"]
    assert len(list_cached_files(data_directory)) == 2


def test_write_deletes_file_that_killed_process_left(checkpoint_path, data_directory):
    data_directory.weight_cache_directory.mkdir(parents=True)
    abandoned_path = data_directory.weight_cache_directory / ".entry.pt.0123.tmp"
    abandoned_path.touch()
    os.utime(abandoned_path, (0, 0))
    compute_int8_output(checkpoint_path, WeightCache(data_directory))
    assert not abandoned_path.exists()


def test_weights_of_deleted_checkpoint_can_be_deleted(checkpoint_path, data_directory):
    compute_int8_output(checkpoint_path, WeightCache(data_directory))
    shutil.rmtree(checkpoint_path)
    WeightCache(data_directory).delete_weights(checkpoint_path)
    assert list_cached_files(data_directory) == []
