"""Staging of uploaded files. Uploads have no directory structure, and must not reference server files."""

import os
import re
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from earmark.datasets.discovery import DiscoveryResult, discover_entries
from earmark.datasets.sidecars import may_be_audio
from earmark.errors import EarmarkError

EXTRACTION_DIRECTORY_NAME = ".extracted"  # in a job's inbox
# Readers end some messages with the command-line flag that makes a choice. An uploader has no flags.
_HINTS_BY_FLAG = {
    "--text-column": "Choose the text column before importing.",
    "--tier": "You can choose the tiers before importing.",
}


def stage_uploads(files: Sequence[Path], inbox_directory: Path, *, move: bool) -> None:
    """Copy or move `files` out of the web server's expiring cache into `inbox_directory`.

    They share that directory, so that manifests find their audio. A duplicate name gets a subdirectory.
    """
    for index, upload_path in enumerate(dict.fromkeys(files)):
        if not upload_path.is_file():
            raise EarmarkError(f"The upload of {upload_path.name} has expired. Upload it again.")
        target_path = inbox_directory / upload_path.name
        if target_path.exists():
            target_path = inbox_directory / str(index) / upload_path.name
        target_path.parent.mkdir(parents=True, exist_ok=True)
        if move:
            shutil.move(upload_path, target_path)
            continue
        try:
            target_path.hardlink_to(upload_path)  # an upload can have many gigabytes
        except OSError:
            shutil.copyfile(upload_path, target_path)


def stage_pasted_transcript(text: str, files: Sequence[Path], inbox_directory: Path) -> None:
    """Write `text` to `inbox_directory` as the transcript of the only one of the uploaded `files`."""
    if len(files) != 1 or not may_be_audio(files[0]):
        raise EarmarkError(
            "A pasted transcript needs exactly one audio file and no other files. "
            "Remove the other files, or clear the transcript."
        )
    inbox_directory.mkdir(parents=True, exist_ok=True)
    (inbox_directory / f"{files[0].stem}.txt").write_text(text, encoding="utf-8", errors="replace")


def discover_uploads(
    inbox_directory: Path, *, text_column: str | None = None, tiers: Sequence[str] = ()
) -> DiscoveryResult:
    """Discover the entries of the files staged in `inbox_directory`, without reading outside it."""
    staged_paths: list[Path] = []
    for path in sorted(inbox_directory.iterdir()):
        if path.is_file():
            staged_paths.append(path)
        elif path.name.isdigit():  # any other directory was extracted by an interrupted run
            staged_paths += path.iterdir()
    result = discover_entries(
        staged_paths,
        allowed_root=inbox_directory,
        text_column=text_column,
        tiers=tiers,
        extraction_directory=inbox_directory / EXTRACTION_DIRECTORY_NAME,
    )
    return replace(
        result,
        errors=list(map(_replace_flag_hint, result.errors)),
        warnings=list(map(_replace_flag_hint, result.warnings)),
    )


def _replace_flag_hint(message: str) -> str:
    for flag, hint in _HINTS_BY_FLAG.items():
        message = re.sub(rf"Choose [\w ]+ with {flag} NAME[^.]*\.$", hint, message)
    return message


def remove_inbox_paths(messages: Iterable[str], inbox_directory: Path) -> list[str]:
    """Return `messages` with the paths of staged and extracted files shortened to the user's names."""
    separator = re.escape(os.sep)
    extracted_prefix = rf"{re.escape(EXTRACTION_DIRECTORY_NAME)}{separator}\w+{separator}"
    pattern = re.compile(f"{re.escape(str(inbox_directory))}{separator}(?:{extracted_prefix})?")
    # A name on disk can contain bytes that are not valid UTF-8, which JSON cannot store.
    return [pattern.sub("", message).encode(errors="replace").decode() for message in messages]
