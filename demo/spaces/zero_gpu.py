"""Models on a ZeroGPU Space, which attaches a GPU for one call at a time, in a forked process."""

import logging
from collections.abc import Iterable, Mapping, Sequence

from annotate.jobs.zero_gpu import BatchInput, BatchOutputs, ZeroGpuModel, transcribe_batches
from earmark.audio.samples import to_seconds
from earmark.checkpoints.catalog import Catalog, apply_window_decision
from earmark.checkpoints.download import download_checkpoint
from earmark.checkpoints.metadata import is_trained_on_normalized_audio
from earmark.errors import ModelError, summarize_error
from earmark.inference.loading import load_recognizer
from earmark.inference.model import AsrModel, DeviceUnavailableError

logger = logging.getLogger(__name__)

CALL_OVERHEAD_SECONDS = 10
ASSUMED_RTFX = 20  # seconds of audio per second of GPU time

type BatchesByModel = Mapping[str, Sequence[BatchInput]]


def load_zero_gpu_models(model_names: Iterable[str], catalog: Catalog) -> dict[str, ZeroGpuModel]:
    """Load the available models of `model_names` for GPU calls. ZeroGPU requires this before launch."""
    import spaces

    models: dict[str, AsrModel] = {}
    for model_name in dict.fromkeys(model_names):
        try:
            models[model_name] = _load_model(model_name, catalog)
        except ModelError as error:  # the page shows the same error when the model is requested
            logger.warning("%s", error)

    def transcribe_on_gpu(batches_by_model: BatchesByModel) -> dict[str, BatchOutputs]:
        return {name: transcribe_batches(models[name], batches) for name, batches in batches_by_model.items()}

    decorated_function = spaces.GPU(duration=estimate_call_seconds)(transcribe_on_gpu)

    def call_gpu(batches_by_model: BatchesByModel) -> dict[str, BatchOutputs]:
        try:
            outputs: dict[str, BatchOutputs] = decorated_function(batches_by_model)
        except Exception as error:  # `spaces` has no specific type; the usual cause is an exhausted quota
            logger.info("The ZeroGPU call failed", exc_info=True)
            raise DeviceUnavailableError(summarize_error(error)) from error
        return outputs

    return {name: ZeroGpuModel(model, call_gpu) for name, model in models.items()}


def estimate_call_seconds(batches_by_model: BatchesByModel) -> int:
    """Return the GPU seconds to request for a call, which must fit in the visitor's remaining quota."""
    sample_count = 0
    for batches in batches_by_model.values():
        sample_count += sum(len(clip) for batch in batches for window in batch.windows for clip in window)
    return CALL_OVERHEAD_SECONDS + round(to_seconds(sample_count) / ASSUMED_RTFX)


def _load_model(model_name: str, catalog: Catalog) -> AsrModel:
    spec = catalog.resolve_model(model_name)
    path = download_checkpoint(spec)
    recognizer = load_recognizer(spec, path, "cuda")
    model = AsrModel(
        apply_window_decision(spec, path),
        lambda: recognizer,
        requires_normalized_audio=is_trained_on_normalized_audio(path),
    )
    model.candidate_configs = []  # weights that are converted inside a call are lost with the forked process
    return model
