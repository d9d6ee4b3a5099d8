"""What a Job receives: this server's source code and library versions, the export, and the base model."""

import json
import sys
from dataclasses import asdict, replace
from importlib import metadata
from pathlib import Path
from zipfile import ZipFile

from packaging.requirements import Requirement
from packaging.version import Version

from annotate.training.launchers import SOURCE_ROOT
from earmark.checkpoints.catalog import ModelSpec
from earmark.settings import CATALOG_FILE_NAME
from earmark.utils import job_layout
from earmark.utils.files import read_lines
from earmark.utils.job_layout import JobSettings

JOB_IMAGE = "ghcr.io/astral-sh/uv:python3.12-bookworm"  # the Hub client's default for Python scripts
INPUT_MOUNT_PATH = "/input"
SOURCE_PACKAGES = ("earmark", "finetune")
# An allow-list, so that no other file in a checkout is uploaded.
SOURCE_SUFFIXES = (".py", ".toml")
# $1 is the mounted input, and $2 the Python version.
JOB_SCRIPT = (
    f'set -e; python3 -m zipfile -e "$1/{job_layout.ARCHIVE_FILE_NAME}" job; cd job; '
    f'exec uv run --no-project --python "$2" --with-requirements {job_layout.REQUIREMENTS_FILE_NAME} '
    'python -m finetune.remote "$1"'
)


def build_job_command() -> list[str]:
    """Return the Job's command, which runs the uploaded source code with this server's Python version."""
    python_version = f"{sys.version_info.major}.{sys.version_info.minor}"
    return ["sh", "-c", JOB_SCRIPT, "sh", INPUT_MOUNT_PATH, python_version]


def prepare_job_input(
    archive_path: Path, export_directory: Path, base_spec: ModelSpec, settings: JobSettings
) -> list[tuple[Path, str]]:
    """Write the Job's archive to `archive_path`, and return each file to upload with its bucket path."""
    uploads = {job_layout.ARCHIVE_FILE_NAME: archive_path}
    if base_spec.is_local:
        source_path = Path(base_spec.source)
        job_source = f"{job_layout.BASE_MODEL_DIRECTORY_NAME}/{source_path.name}"
        uploads |= _list_files(source_path, job_source)
        base_spec = replace(base_spec, source=job_source)
    # One archive, because a mounted bucket is slow to read as thousands of small files.
    with ZipFile(archive_path, "w", strict_timestamps=False) as archive:
        for package in SOURCE_PACKAGES:
            for name, path in _list_files(SOURCE_ROOT / package, package).items():
                if path.suffix in SOURCE_SUFFIXES:
                    archive.write(path, name)
        for name, path in _list_files(export_directory, job_layout.DATASET_DIRECTORY_NAME).items():
            archive.write(path, name)
        archive.writestr(job_layout.REQUIREMENTS_FILE_NAME, "\n".join(list_pinned_requirements()))
        archive.writestr(job_layout.SETTINGS_FILE_NAME, settings.model_dump_json())
        archive.writestr(CATALOG_FILE_NAME, _format_catalog_entry(base_spec))
    return [(path, f"{job_layout.INPUT_PREFIX}/{name}") for name, path in uploads.items()]


def list_pinned_requirements() -> list[str]:
    """List Earmark's direct requirements, each pinned to the version that this server has installed."""
    requirements_path = SOURCE_ROOT / job_layout.REQUIREMENTS_FILE_NAME
    is_checkout = (SOURCE_ROOT / "app.py").is_file()
    lines = read_lines(requirements_path) if is_checkout else metadata.requires("earmark") or []
    requirements = [Requirement(text) for line in lines if (text := line.partition("#")[0].strip())]
    return [
        # `public` drops a build label such as +cpu, so that the Job installs the CUDA build.
        f"{requirement.name}=={Version(metadata.version(requirement.name)).public}"
        for requirement in requirements
        if requirement.marker is None or requirement.marker.evaluate({"extra": ""})
    ]


def _list_files(root: Path, prefix: str) -> dict[str, Path]:
    """Return the file `root`, or the non-hidden files under it, by their POSIX path below `prefix`."""
    if root.is_file():
        return {prefix: root}
    relative_paths = [path.relative_to(root) for path in sorted(root.rglob("*")) if path.is_file()]
    return {
        f"{prefix}/{path.as_posix()}": root / path
        for path in relative_paths
        if not any(part.startswith(".") for part in path.parts)
    }


def _format_catalog_entry(spec: ModelSpec) -> str:
    """Return `spec` as a TOML table. JSON's strings, lists, numbers and booleans are valid TOML values."""
    values = {key: value for key, value in asdict(spec).items() if key != "name" and value is not None}
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in values.items()]
    return "\n".join([f"[{json.dumps(spec.name, ensure_ascii=False)}]", *lines])
