"""Upload of an exported dataset or a fine-tuned model to the Hugging Face Hub."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx2
from huggingface_hub import HfApi, errors

from earmark.checkpoints.metadata import MARKDOWN_REPORT_FILE_NAME, REPORT_FILE_NAME, read_model_metadata
from earmark.datasets.metadata import SUMMARY_FILE_NAME
from earmark.decoding.language_model import LANGUAGE_MODEL_FILE_NAME
from earmark.errors import EarmarkError, summarize_error
from earmark.utils.hub_client import configure_hub

_PRIVATE_FILE_NAMES = [REPORT_FILE_NAME, MARKDOWN_REPORT_FILE_NAME]  # they quote test clips


@dataclass(frozen=True)
class PushResult:
    """The outcome of an upload."""

    url: str
    is_language_model_omitted: bool


def push_to_hub(
    directory: Path, repository: str, *, public: bool = False, include_language_model: bool = False
) -> PushResult:
    """Upload `directory`, without its training reports, to `repository`.

    An n-gram model reveals phrases of its text, so a `public` upload needs `include_language_model` for it.
    """
    if read_model_metadata(directory) is not None:
        repository_type = "model"
    elif (directory / SUMMARY_FILE_NAME).is_file():
        repository_type = "dataset"
    else:
        raise EarmarkError(f"{directory} is neither an export nor a fine-tuned model directory.")
    omitted_file_names = list(_PRIVATE_FILE_NAMES)
    has_language_model = (directory / LANGUAGE_MODEL_FILE_NAME).exists()
    is_language_model_omitted = has_language_model and public and not include_language_model
    if is_language_model_omitted:
        omitted_file_names.append(LANGUAGE_MODEL_FILE_NAME)
    configure_hub()
    api = HfApi()
    with translate_upload_errors(repository):
        url = api.create_repo(repository, repo_type=repository_type, private=not public, exist_ok=True)
        if not public and not api.repo_info(url.repo_id, repo_type=repository_type).private:
            raise EarmarkError(f"{url} already exists, and is public. Choose another name, or pass --public.")
        api.upload_folder(
            repo_id=url.repo_id,
            repo_type=repository_type,
            folder_path=directory,
            ignore_patterns=omitted_file_names,
        )
    return PushResult(str(url), is_language_model_omitted)


@contextmanager
def translate_upload_errors(repository: str) -> Iterator[None]:
    """Convert Hub client errors in the block to an EarmarkError that names `repository`."""
    try:
        yield
    except (OSError, httpx2.HTTPError, errors.HFValidationError) as error:
        raise EarmarkError(
            f"{repository} could not be pushed ({summarize_error(error)}). "
            "It needs a token with write access: run `hf auth login`."
        ) from error
