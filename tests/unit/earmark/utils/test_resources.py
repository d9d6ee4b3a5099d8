import psutil
import pytest
from huggingface_hub import constants

from earmark.settings import Settings
from earmark.utils import resources


@pytest.mark.parametrize(
    ("space_id", "memory", "cgroup_limit", "expected_bytes"),
    [
        ("owner/space", "1Gi", "max", 2**30),
        ("owner/space", "1G", "max", 10**9),
        ("owner/space", "1Gi", "5000\n", 5000),
        ("owner/space", "plenty", "max", psutil.virtual_memory().total),
        ("", "1Gi", "max", psutil.virtual_memory().total),  # elsewhere, MEMORY belongs to another program
    ],
)
def test_memory_limit_is_the_smallest_one(
    space_id, memory, cgroup_limit, expected_bytes, monkeypatch, tmp_path
):
    monkeypatch.setenv("SPACE_ID", space_id)
    monkeypatch.setenv("MEMORY", memory)
    (tmp_path / "memory.max").write_text(cgroup_limit)
    monkeypatch.setattr(resources, "CGROUP_MEMORY_LIMIT_PATH", tmp_path / "memory.max")
    assert resources.get_memory_limit_bytes(Settings()) == expected_bytes


def test_free_disk_of_space_excludes_data_models_and_offloaded_tensors(monkeypatch, tmp_path):
    for name, size_bytes in {"data": 100, "hub": 20, "offload": 3}.items():
        (tmp_path / name / "nested").mkdir(parents=True)
        (tmp_path / name / "nested" / "file").write_bytes(bytes(size_bytes))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("ZEROGPU_OFFLOAD_DIR", str(tmp_path / "offload"))
    monkeypatch.setenv("HF_SPACE_DISK_GB", "0.000001")
    assert resources.get_free_disk_bytes(Settings(home=tmp_path / "data", zero_gpu=True)) == 1000 - 123
