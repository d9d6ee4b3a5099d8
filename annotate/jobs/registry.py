"""The job types. To add one, write a module in `handlers` and add a line to JOB_TYPES."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import JsonValue

from annotate.jobs.context import JobContext
from annotate.jobs.handlers import diarize_job, draft_job, import_job, redraft_job, transcribe_job
from annotate.jobs.specs import TYPE_KEY, JobSpec
from annotate.workspace import Workspace
from earmark.errors import EarmarkError


@dataclass(frozen=True)
class JobType[SpecT: JobSpec]:
    """A spec class and its handler. A handler must be idempotent, because a resumed job calls it again."""

    spec_class: type[SpecT]
    handler: Callable[[Workspace, JobContext, SpecT], None]


JOB_TYPES: list[JobType[Any]] = [
    JobType(import_job.ImportJobSpec, import_job.run_import_job),
    JobType(transcribe_job.TranscribeJobSpec, transcribe_job.run_transcribe_job),
    JobType(draft_job.DraftJobSpec, draft_job.run_draft_job),
    JobType(redraft_job.RedraftJobSpec, redraft_job.run_redraft_job),
    JobType(diarize_job.DiarizeJobSpec, diarize_job.run_diarize_job),
]


def parse_job_spec(stored_spec: Mapping[str, JsonValue]) -> JobSpec:
    """Build the spec that a `jobs.order` value describes."""
    type_name = stored_spec.get(TYPE_KEY) or _infer_legacy_type_name(stored_spec)
    spec: JobSpec = _get_job_type(str(type_name)).spec_class.model_validate(stored_spec)
    return spec


def execute_job(workspace: Workspace, context: JobContext, spec: JobSpec) -> None:
    """Call the handler that is registered for the type of `spec`."""
    _get_job_type(spec.type_name).handler(workspace, context, spec)


def _get_job_type(type_name: str) -> JobType[Any]:
    for job_type in JOB_TYPES:
        if job_type.spec_class.type_name == type_name:
            return job_type
    raise EarmarkError(f"The job type {type_name!r} is unknown to this version. Upgrade Earmark.")


def _infer_legacy_type_name(stored_spec: Mapping[str, JsonValue]) -> str:
    """Infer the type of a job that was stored with mode flags and no TYPE_KEY."""
    if stored_spec.get("compare"):
        return transcribe_job.TranscribeJobSpec.type_name
    if stored_spec.get("redraft"):
        return redraft_job.RedraftJobSpec.type_name
    if stored_spec.get("paths"):
        return import_job.ImportJobSpec.type_name
    return draft_job.DraftJobSpec.type_name
