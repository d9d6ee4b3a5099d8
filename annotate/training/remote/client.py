"""The Hub's Jobs and bucket APIs, with errors that give the Hub's own reason."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from http import HTTPStatus
from pathlib import Path

from huggingface_hub import BucketFile, HfApi, JobInfo, JobStage, Volume
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.utils.tqdm import disable_progress_bars

from annotate.training.remote.job_input import INPUT_MOUNT_PATH, JOB_IMAGE, build_job_command
from earmark.errors import EarmarkError, summarize_error
from earmark.utils import job_layout
from earmark.utils.hub_client import configure_hub
from storage.tables import RemoteJob

RUN_LABEL = "earmark-run"
SCHEDULING_TIMEOUT_SECONDS = 2 * 3600
TERMINAL_STAGES = (JobStage.COMPLETED, JobStage.CANCELED, JobStage.ERROR, JobStage.DELETED)
_TOKEN_ADVICE = "On the Models page, add a token that may start Jobs and write to buckets."
_ADVICE_BY_STATUS: dict[int | None, str] = {
    HTTPStatus.UNAUTHORIZED: _TOKEN_ADVICE,
    HTTPStatus.FORBIDDEN: _TOKEN_ADVICE,
    HTTPStatus.PAYMENT_REQUIRED: "Add credit in the account's billing settings on Hugging Face.",
}


class HubError(EarmarkError):
    """A Hub request failed. `status_code` is None if there was no HTTP response."""

    def __init__(self, message: str, status_code: int | None = None) -> None:
        super().__init__(message)
        self.status_code = status_code


@dataclass(frozen=True)
class GpuOption:
    """Hardware with one GPU that a Job can use."""

    flavor: str
    name: str
    memory_gb: float
    micro_usd_per_minute: int


def get_bucket_name(job: RemoteJob) -> str:
    """Return the ID of the private bucket that belongs to `job` alone."""
    return f"{job.namespace}/earmark-run-{job.run_name}"


class JobsClient:
    """The Jobs and buckets of the account that owns `token`. Every method raises HubError on failure."""

    def __init__(self, token: str | None) -> None:
        if not token:
            raise HubError(f"There is no Hugging Face token. {_TOKEN_ADVICE}")
        configure_hub()
        disable_progress_bars()
        self.token = token
        self._api = HfApi(token=token)

    @cached_property
    def namespace(self) -> str:
        """The name of the token's account."""
        with _translate_errors("identify the token's account"):
            return str(self._api.whoami()["name"])

    def list_gpu_options(self) -> list[GpuOption]:
        """List the single-GPU hardware that is billed by the minute, cheapest first."""
        with _translate_errors("list its GPUs"):
            options = [
                GpuOption(
                    item.name, item.pretty_name, float(gpu.vram.removesuffix("GB")), item.unit_cost_micro_usd
                )
                for item in self._api.list_jobs_hardware()
                if (gpu := item.accelerator) and gpu.type == "gpu" and str(gpu.quantity) == "1"
                if item.unit_label == "minute" and item.availability != "not_available"
            ]
        return sorted(options, key=lambda option: option.micro_usd_per_minute)

    def create_bucket(self, job: RemoteJob) -> None:
        """Create the private bucket of `job`, unless it exists."""
        bucket_name = get_bucket_name(job)
        with _translate_errors("create a private bucket"):
            self._api.create_bucket(bucket_name, private=True, exist_ok=True)
            if not self._api.bucket_info(bucket_name).private:
                raise HubError(f"The bucket {bucket_name} is public, so nothing was uploaded to it.")

    def upload_files(self, job: RemoteJob, files: Sequence[tuple[Path, str]]) -> None:
        """Upload the `(local path, bucket path)` pairs in `files` to the bucket of `job`."""
        with _translate_errors("store the export"):
            self._api.batch_bucket_files(get_bucket_name(job), add=list(files))

    def submit_job(self, job: RemoteJob) -> JobInfo:
        """Start `job` on its uploaded input. The token reaches it only as a secret."""
        volume = Volume(
            type="bucket",
            source=get_bucket_name(job),
            path=job_layout.INPUT_PREFIX,
            mount_path=INPUT_MOUNT_PATH,
            read_only=True,
        )
        with _translate_errors("start the Job"):
            return self._api.run_job(
                image=JOB_IMAGE,
                command=build_job_command(),
                env={"HF_HUB_DISABLE_PROGRESS_BARS": "1", "PYTHONUNBUFFERED": "1"},
                secrets={"HF_TOKEN": self.token},
                flavor=job.flavor,
                timeout=60 * job.timeout_minutes,
                scheduling_timeout=SCHEDULING_TIMEOUT_SECONDS,
                name=f"earmark-{job.run_name}",
                labels={RUN_LABEL: job.run_name},
                volumes=[volume],
                namespace=job.namespace,
            )

    def list_submitted_jobs(self, job: RemoteJob) -> list[JobInfo]:
        """List the Hub's Jobs for `job` by label, which also finds one whose ID was never stored."""
        with _translate_errors("list its Jobs"):
            job_infos = list(self._api.list_jobs(labels={RUN_LABEL: job.run_name}, namespace=job.namespace))
        # The result gets cancelled, so the server's filter alone is not relied on.
        return [info for info in job_infos if (info.labels or {}).get(RUN_LABEL) == job.run_name]

    def inspect_job(self, job: RemoteJob, job_id: str) -> JobInfo:
        """Return the status of the Hub's Job `job_id`."""
        with _translate_errors("report the Job's status"):
            return self._api.inspect_job(job_id=job_id, namespace=job.namespace)

    def read_last_log_line(self, job: RemoteJob, job_id: str) -> str:
        """Return the last non-empty line that the Job `job_id` printed, or ""."""
        with _translate_errors("send the Job's log"):
            lines = list(self._api.fetch_job_logs(job_id=job_id, namespace=job.namespace, tail=5))
        return next((line.strip() for line in reversed(lines) if line.strip()), "")

    def cancel_jobs(self, job: RemoteJob) -> None:
        """Cancel every unfinished Job on the Hub that belongs to `job`."""
        for job_info in self.list_submitted_jobs(job):
            if job_info.status.stage not in TERMINAL_STAGES:
                with _translate_errors("cancel the Job"):
                    self._api.cancel_job(job_id=job_info.id, namespace=job.namespace)

    def list_files(self, job: RemoteJob) -> dict[str, BucketFile]:
        """Return the files in the bucket of `job`, by path."""
        with _translate_errors("list the run's files"):
            tree = self._api.list_bucket_tree(get_bucket_name(job), recursive=True)
            return {item.path: item for item in tree if isinstance(item, BucketFile)}

    def download_files(self, job: RemoteJob, files: Sequence[tuple[BucketFile, Path]]) -> None:
        """Download each file in `files` from the bucket of `job` to the path that it is paired with."""
        with _translate_errors("send the run's files"):
            self._api.download_bucket_files(get_bucket_name(job), list(files))

    def delete_bucket(self, job: RemoteJob) -> None:
        """Delete the bucket of `job` with all its files, if it exists."""
        with _translate_errors(f"delete the bucket {get_bucket_name(job)}"):
            self._api.delete_bucket(get_bucket_name(job), missing_ok=True)


@contextmanager
def _translate_errors(action: str) -> Iterator[None]:
    try:
        yield
    except HubError:
        raise
    except HfHubHTTPError as error:
        status_code = error.response.status_code
        reason = summarize_error(Exception(error.server_message or f"HTTP {status_code}")).rstrip(".")
        message = f"Hugging Face did not {action}: {reason}. {_ADVICE_BY_STATUS.get(status_code, '')}"
        raise HubError(message.strip(), status_code) from error
    except Exception as error:  # hf_xet raises built-in exception types, so no narrower class exists
        raise HubError(f"Hugging Face did not {action}: {summarize_error(error).rstrip('.')}.") from error
