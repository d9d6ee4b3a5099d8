"""The entry point of a Hugging Face Job. It runs in the extracted archive, given the mounted input's path."""

import logging
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from huggingface_hub import HfApi

from earmark.checkpoints.metadata import METADATA_FILE_NAME, PROGRESS_FILE_NAME, get_partial_directory
from earmark.errors import EarmarkError, summarize_error
from earmark.utils import job_layout
from earmark.utils.exit_causes import (
    FAILURE_FILE_NAME,
    FAILURE_FILE_VARIABLE,
    describe_exit_code,
    read_failure,
)
from earmark.utils.files import read_json_model
from earmark.utils.hub_client import configure_hub
from earmark.utils.job_layout import JobSettings

logger = logging.getLogger(__name__)

OUTPUT_DIRECTORY_NAME = "model"
CUDA_CHECK_SCRIPT = "import torch; torch.ones(1, device='cuda').add_(1).item()"


def run_job(input_directory: Path, work_directory: Path) -> None:
    """Train in `work_directory`, and upload the progress and then the model, or the cause of a failure."""
    settings = read_json_model(work_directory / job_layout.SETTINGS_FILE_NAME, JobSettings)
    configure_hub()
    api = HfApi()
    try:
        _require_usable_gpu()
        base_directory = input_directory / job_layout.BASE_MODEL_DIRECTORY_NAME
        if base_directory.exists():
            shutil.copytree(base_directory, work_directory / base_directory.name)
        _train_model(api, settings, work_directory)
    except EarmarkError as error:
        failure_path = f"{job_layout.OUTPUT_PREFIX}/{FAILURE_FILE_NAME}"
        api.batch_bucket_files(settings.bucket_name, add=[(str(error).encode(), failure_path)])
        raise SystemExit(str(error)) from None
    _upload_model(api, settings.bucket_name, work_directory / OUTPUT_DIRECTORY_NAME)


def _require_usable_gpu() -> None:
    """Raise EarmarkError if torch cannot use the attached GPU, as training on the CPU would waste credit."""
    if not shutil.which("nvidia-smi"):
        return
    # In a subprocess, so that this one holds no GPU memory.
    result = subprocess.run([sys.executable, "-c", CUDA_CHECK_SCRIPT], capture_output=True, text=True)
    if result.returncode != 0:
        cause = result.stderr.strip().rpartition("\n")[2]
        raise EarmarkError(f"PyTorch cannot use the Job's GPU ({cause}). Choose other hardware.")


def _train_model(api: HfApi, settings: JobSettings, work_directory: Path) -> None:
    output_directory = work_directory / OUTPUT_DIRECTORY_NAME
    failure_path = work_directory / FAILURE_FILE_NAME
    command = [
        *(sys.executable, "-m", "finetune", job_layout.DATASET_DIRECTORY_NAME),
        f"--model={settings.base_model}",
        f"--out={output_directory}",
        f"--minutes={settings.training_minutes}",
    ]
    environment = os.environ | {"EARMARK_HOME": str(work_directory), FAILURE_FILE_VARIABLE: str(failure_path)}
    progress_path = get_partial_directory(output_directory) / PROGRESS_FILE_NAME
    start_time = time.monotonic()
    with subprocess.Popen(command, cwd=work_directory, env=environment) as process:
        while process.returncode is None:
            try:
                process.wait(job_layout.compute_poll_interval(time.monotonic() - start_time))
            except subprocess.TimeoutExpired:
                _upload_progress(api, settings.bucket_name, progress_path)
    if process.returncode != 0:
        raise EarmarkError(read_failure(failure_path) or describe_exit_code(process.returncode))


def _upload_progress(api: HfApi, bucket_name: str, progress_path: Path) -> None:
    bucket_path = f"{job_layout.OUTPUT_PREFIX}/{PROGRESS_FILE_NAME}"
    try:
        api.batch_bucket_files(bucket_name, add=[(progress_path.read_bytes(), bucket_path)])
    except FileNotFoundError:  # training has not started, or has just finished
        return
    except Exception as error:  # hf_xet raises built-in types. A missed update must not stop the training
        logger.warning("The progress could not be uploaded: %s", summarize_error(error))


def _upload_model(api: HfApi, bucket_name: str, model_directory: Path) -> None:
    """Upload `model_directory`. Its metadata file is last, and so marks the upload as complete."""
    metadata_path = model_directory / METADATA_FILE_NAME
    content_paths = [path for path in model_directory.rglob("*") if path.is_file() and path != metadata_path]
    for paths in (content_paths, [metadata_path]):
        api.batch_bucket_files(
            bucket_name,
            add=[(path, f"{job_layout.MODEL_PREFIX}/{path.relative_to(model_directory)}") for path in paths],
        )


if __name__ == "__main__":
    run_job(Path(sys.argv[1]), Path.cwd())
