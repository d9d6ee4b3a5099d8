"""Apple's GPU as a calibration candidate, which is used only where its output agrees with the CPU's."""

from collections.abc import Callable
from typing import Any

from earmark.models.base import InferenceConfig, Recognizer

APPLE_GPU_DEVICE = "mps"
APPLE_GPU_CONFIG = InferenceConfig(use_apple_gpu=True)


class AppleGpuCandidate:
    """A CPU recognizer whose first candidate configuration is the same checkpoint on Apple's GPU."""

    def __init__(self, cpu_recognizer: Recognizer, load_on_device: Callable[[str], Recognizer]) -> None:
        """Wrap `cpu_recognizer`. `load_on_device` loads its checkpoint onto the named torch device."""
        self.candidate_configs = [APPLE_GPU_CONFIG, *cpu_recognizer.candidate_configs]
        self._cpu_recognizer = cpu_recognizer
        self._load_on_device = load_on_device

    def __getattr__(self, name: str) -> Any:
        """Forward the rest of the Recognizer protocol to the CPU recognizer."""
        return getattr(self._cpu_recognizer, name)

    def create_variant(self, config: InferenceConfig) -> Any:
        """Return a recognizer that computes as `config` specifies."""
        if config.use_apple_gpu:
            return self._load_on_device(APPLE_GPU_DEVICE)
        return self._cpu_recognizer.create_variant(config)


def offer_apple_gpu(load_on_device: Callable[[str | None], Recognizer], device: str | None) -> Recognizer:
    """Load a recognizer onto `device`. If that is None and there is an Apple GPU, add it as a candidate."""
    import torch

    recognizer = load_on_device(device)
    if device is None and torch.backends.mps.is_available():
        return AppleGpuCandidate(recognizer, load_on_device)
    return recognizer
