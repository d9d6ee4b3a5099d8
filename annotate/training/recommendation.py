"""The base model to recommend for a language that has no model, given the training hardware."""

from dataclasses import dataclass
from enum import StrEnum

from earmark.settings import Settings

BYTES_PER_GB = 1e9
# Estimates from the float32 weights, gradients and optimizer state, with room for activations.
MIN_MMS_GPU_GB = 11
MIN_XLS_R_GPU_GB = 7


class DeviceType(StrEnum):
    """Where a run trains."""

    CPU = "cpu"
    GPU = "gpu"
    REMOTE = "remote"  # on another machine, because a ZeroGPU Space cannot train


class RecommendationReason(StrEnum):
    """Why a base model suits the hardware. The page words it."""

    SMALLEST_ENCODER = "smallest_encoder"
    LARGEST_FITTING_ENCODER = "largest_fitting_encoder"
    ADAPTER_TRAINING = "adapter_training"


@dataclass(frozen=True)
class TrainingHardware:
    """The device that fine-tuning would use."""

    device_type: DeviceType
    gpu_memory_gb: float | None = None


@dataclass(frozen=True)
class BaseModelRecommendation:
    """A catalog model to start from."""

    model: str
    reason: RecommendationReason


def detect_training_hardware(settings: Settings) -> TrainingHardware:
    """Return this machine's first GPU, or else its CPU. The first call imports torch."""
    if settings.zero_gpu:
        return TrainingHardware(DeviceType.REMOTE)
    import torch

    if not torch.cuda.is_available():
        return TrainingHardware(DeviceType.CPU)
    return TrainingHardware(DeviceType.GPU, torch.cuda.get_device_properties(0).total_memory / BYTES_PER_GB)


def recommend_base_model(hardware: TrainingHardware) -> BaseModelRecommendation:
    """Return the largest multilingual model that `hardware` can train in reasonable time."""
    gpu_memory_gb = hardware.gpu_memory_gb or 0
    if hardware.device_type is DeviceType.REMOTE or gpu_memory_gb >= MIN_MMS_GPU_GB:
        return BaseModelRecommendation("mms-1b-all", RecommendationReason.ADAPTER_TRAINING)
    if gpu_memory_gb >= MIN_XLS_R_GPU_GB:
        return BaseModelRecommendation("xls-r-300m", RecommendationReason.LARGEST_FITTING_ENCODER)
    return BaseModelRecommendation("mhubert-147", RecommendationReason.SMALLEST_ENCODER)
