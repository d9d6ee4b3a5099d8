"""The base classes of job specs, which are stored in the `jobs.order` column."""

from pathlib import Path
from typing import ClassVar

from pydantic import BaseModel, ConfigDict, JsonValue

from annotate.workspace import Workspace
from earmark.errors import EarmarkError

TYPE_KEY = "type"
TRANSCRIBE_JOB_TYPE = "transcribe"  # listed on the Transcribe tab; all other types are listed with imports


class JobSpec(BaseModel):
    """The parameters of a job. Aliases are the stored keys."""

    model_config = ConfigDict(frozen=True, validate_by_name=True)

    type_name: ClassVar[str]  # stored, so it must never change

    models: list[str] = []

    def build_default_name(self) -> str:
        """Return the job's display name, for callers that supply none."""
        return self.type_name.capitalize()

    def stage_inputs(self, workspace: Workspace, job_id: str) -> None:
        """Check the workspace's limits and copy temporary inputs, before the job is stored."""

    def to_stored_dict(self) -> dict[str, JsonValue]:
        """Return the value of the `jobs.order` column."""
        return {TYPE_KEY: self.type_name, **self.model_dump(by_alias=True)}


class FileJobSpec(JobSpec):
    """The parameters of a job that reads files."""

    paths: list[str] = []
    language: str | None = None
    diarize: bool = False
    uploaded: bool = False  # `paths` are the web server's temporary copies

    def build_default_name(self) -> str:
        """Return the first file's name and the number of other files."""
        if not self.paths:
            raise EarmarkError("Choose some files first, and let them finish uploading.")
        first_name = Path(self.paths[0]).name
        if len(self.paths) == 1:
            return first_name
        return f"{first_name} and {len(self.paths) - 1} more"
