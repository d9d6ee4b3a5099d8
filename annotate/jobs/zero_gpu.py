"""The arguments and results of a ZeroGPU call. It runs in a forked process, so both are pickled."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from earmark.audio.samples import Waveform, to_samples
from earmark.decoding.hotwords import Glossary
from earmark.errors import EarmarkError
from earmark.inference.model import AsrModel
from earmark.models.base import InferenceConfig
from earmark.transcript import Hypothesis

# The audio of one call, summed over its models. It keeps the requested GPU time within a free account's
# daily quota, and the pickled audio near 300 MB.
MAX_CALL_SAMPLES = to_samples(80 * 60)


@dataclass(frozen=True)
class BatchInput:
    """The arguments of one `AsrModel.transcribe_windows` call."""

    windows: list[list[Waveform]]
    config: InferenceConfig
    language: str | None
    glossary: Glossary | None


@dataclass
class BatchOutputs:
    """One model's hypotheses for each batch that it completed, and the error that stopped it, if any."""

    hypotheses: list[list[Hypothesis]] = field(default_factory=list)
    inference_seconds: float = 0.0
    error: str | None = None


# Maps each model name's batches to its outputs. Raises DeviceUnavailableError if no GPU is granted.
type GpuFunction = Callable[[Mapping[str, Sequence[BatchInput]]], Mapping[str, BatchOutputs]]


@dataclass(frozen=True)
class ZeroGpuModel:
    """A model that can run only inside `gpu_function`, which all such models share."""

    model: AsrModel
    gpu_function: GpuFunction


def transcribe_batches(model: AsrModel, batches: Sequence[BatchInput]) -> BatchOutputs:
    """Run `batches` in order. An error is returned, so that it does not affect the call's other models."""
    outputs = BatchOutputs()
    start_time = time.perf_counter()
    try:
        for batch in batches:
            hypotheses = model.transcribe_windows(batch.windows, batch.config, batch.language, batch.glossary)
            outputs.hypotheses.append(hypotheses)
    except EarmarkError as error:
        outputs.error = str(error)
    outputs.inference_seconds = time.perf_counter() - start_time
    return outputs
