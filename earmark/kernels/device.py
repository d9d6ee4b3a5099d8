"""Device selection, CPU capabilities, and process-wide torch settings."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from earmark.errors import ModelError
from earmark.transcript import ComputeType

# oneDNN caches a primitive for every input shape, and each clip has new shapes. The default of 1,024
# entries takes a gigabyte.
ONEDNN_CACHE_CAPACITY = 128


@dataclass(frozen=True)
class CpuFeatures:
    """The instruction sets that oneDNN can use on this CPU."""

    has_onednn: bool  # AVX2 or later
    has_avx512: bool
    has_bf16: bool  # without these instructions, bf16 is slower than float32
    has_vnni: bool


def configure_torch() -> None:
    """Apply Earmark's process-wide torch settings. Call it before the first forward pass."""
    for variable in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(variable, str(ONEDNN_CACHE_CAPACITY))  # oneDNN has no Python API for these
    torch.backends.cuda.enable_cudnn_sdp(False)  # cuDNN attention is also recompiled for every shape


class _SkipInitialization(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__module__", None) == "torch.nn.init":
            return kwargs["tensor"]
        return func(*args, **(kwargs or {}))


@contextmanager
def defer_parameters() -> Iterator[None]:
    """Create modules on the meta device, for `load_state_dict(assign=True)`.

    Random initialization is skipped, because on that device it imports sympy, which takes half a second.
    """
    with torch.device("meta"), _SkipInitialization():
        yield


def select_device(name: str | None) -> torch.device:
    """Return the device `name`, such as "cpu" or "cuda:1". None selects CUDA if it is available."""
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(name)
    except RuntimeError as error:
        raise ModelError(f"device must be cpu, mps, cuda or cuda:N, not {name!r}.") from error
    if device.type not in ("cpu", "cuda", "mps"):
        raise ModelError(f"device must be cpu, mps, cuda or cuda:N, not {name!r}.")
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise ModelError(f"The device {name} is unavailable: torch finds no Apple GPU.")
    if device.type == "cuda" and not torch.cuda.is_available():
        raise ModelError(f"The device {name} is unavailable: torch finds no CUDA GPU.")
    if device.type == "cuda" and device.index is not None and device.index >= torch.cuda.device_count():
        raise ModelError(f"The device {name} is unavailable: torch finds {torch.cuda.device_count()} GPU(s).")
    return device


@cache
def get_cpu_features() -> CpuFeatures:
    """Return the capabilities of this CPU, as limited by ATEN_CPU_CAPABILITY."""
    capability = torch.backends.cpu.get_cpu_capability()
    has_onednn = capability in ("AVX2", "AVX512") and torch.backends.mkldnn.is_available()
    has_avx512 = has_onednn and capability == "AVX512"
    return CpuFeatures(
        has_onednn=has_onednn,
        has_avx512=has_avx512,
        has_bf16=has_avx512 and torch.cpu._is_avx512_bf16_supported(),
        has_vnni=has_avx512 and torch.cpu._is_vnni_supported(),
    )


def list_fast_compute_types(device: torch.device) -> list[ComputeType]:
    """Return the compute types that are faster than float32 on `device`, fastest first."""
    if device.type == "cuda":
        return [ComputeType.FP16]
    if device.type == "mps":
        return []
    features = get_cpu_features()
    if features.has_bf16:
        return [ComputeType.INT8, ComputeType.BF16]
    if features.has_onednn:
        return [ComputeType.INT8]
    return []
