import pytest
import torch

from earmark.kernels.device import CpuFeatures, get_cpu_features
from earmark.kernels.jit import instruction_sets


@pytest.fixture(params=[(False, False), (True, False), (True, True)], ids=["avx2", "avx512", "avx512-vnni"])
def instruction_set(request, monkeypatch):
    """Restrict the kernels to each instruction set that this CPU has."""
    has_avx512, has_vnni = request.param
    features = get_cpu_features()
    if not features.has_onednn or has_avx512 > features.has_avx512 or has_vnni > features.has_vnni:
        pytest.skip("this CPU lacks the instruction set")
    restricted = CpuFeatures(has_onednn=True, has_avx512=has_avx512, has_bf16=False, has_vnni=has_vnni)
    monkeypatch.setattr(instruction_sets, "get_cpu_features", lambda: restricted)


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)
