"""Downloading what a Job has uploaded: its progress, and then its model or the cause of its failure."""

from contextlib import suppress
from pathlib import Path

from huggingface_hub import BucketFile, JobInfo, JobStage

from annotate.training.model_registry import require_model_metadata
from annotate.training.remote.client import HubError, JobsClient
from annotate.training.run_records import require_unstopped_run
from annotate.workspace import Workspace
from earmark.checkpoints.metadata import METADATA_FILE_NAME, PROGRESS_FILE_NAME, get_partial_directory
from earmark.errors import EarmarkError, summarize_error
from earmark.utils.exit_causes import FAILURE_FILE_NAME, OUT_OF_MEMORY_ADVICE, read_failure
from earmark.utils.files import create_directory_atomically, normalize_path, write_atomically
from earmark.utils.job_layout import MODEL_PREFIX, OUTPUT_PREFIX
from earmark.utils.temporary_directories import create_temporary_directory
from storage.tables import RemoteJob


class JobOutput:
    """The output that the bucket of `job` holds at the time of construction."""

    def __init__(self, workspace: Workspace, client: JobsClient, job: RemoteJob) -> None:
        self._workspace = workspace
        self._client = client
        self._job = job
        self._files = client.list_files(job)
        self._model_directory = workspace.models_directory / job.run_name

    @property
    def has_model(self) -> bool:
        """Whether the whole model has been uploaded."""
        return f"{MODEL_PREFIX}/{METADATA_FILE_NAME}" in self._files

    def download_progress(self) -> None:
        """Copy the Job's progress file to the path at which a local run writes its own."""
        with create_temporary_directory(self._workspace.inbox_directory) as directory:
            download_path = self._download_file(PROGRESS_FILE_NAME, directory)
            if not download_path.exists():
                return
            partial_directory = get_partial_directory(self._model_directory)
            partial_directory.mkdir(parents=True, exist_ok=True)
            with suppress(PermissionError):  # Windows refuses to replace a file while the page reads it
                write_atomically(partial_directory / PROGRESS_FILE_NAME, download_path.read_bytes())

    def download_model(self) -> None:
        """Download the model into the workspace, where it appears only once it is complete."""
        with create_directory_atomically(self._model_directory, self._workspace.inbox_directory) as directory:
            self._client.download_files(self._job, self._list_model_downloads(directory))
            require_model_metadata(directory)
            require_unstopped_run(self._workspace, self._job.run_name)  # its report may quote a deleted clip

    def describe_failure(self, job_info: JobInfo) -> str:
        """Return why the Job `job_info` ended without a model."""
        with create_temporary_directory(self._workspace.inbox_directory) as directory:
            if cause := read_failure(self._download_file(FAILURE_FILE_NAME, directory)):
                return cause
        hub_message = (job_info.status.message or "no reason was given").rstrip(".")
        if job_info.status.stage in (JobStage.CANCELED, JobStage.DELETED):
            return "The Job was cancelled on Hugging Face."
        if "timeout" in hub_message.lower() and job_info.started_at:
            return f"The Job reached its time limit of {self._job.timeout_minutes} minutes."
        if "OOMKilled" in hub_message:
            return f"The Job ran out of memory. {OUT_OF_MEMORY_ADVICE}"
        cause = f"Hugging Face ended the Job: {hub_message}."
        with suppress(HubError):  # the log only adds detail
            if log_line := self._client.read_last_log_line(self._job, job_info.id):
                cause += f" Its log ends with: {summarize_error(Exception(log_line))}"
        return cause

    def _download_file(self, file_name: str, directory: Path) -> Path:
        """Download the output file `file_name` into `directory` if it exists, and return its local path."""
        if file := self._files.get(f"{OUTPUT_PREFIX}/{file_name}"):
            self._client.download_files(self._job, [(file, directory / file_name)])
        return directory / file_name

    def _list_model_downloads(self, directory: Path) -> list[tuple[BucketFile, Path]]:
        downloads = []
        for bucket_path, file in self._files.items():
            if bucket_path.startswith(f"{MODEL_PREFIX}/"):
                local_path = normalize_path(directory / bucket_path.removeprefix(f"{MODEL_PREFIX}/"))
                if not local_path.is_relative_to(directory):
                    raise EarmarkError(f"The Job's file {bucket_path} is outside its model directory.")
                downloads.append((file, local_path))
        return downloads
