"""Downloading the data files of a Hugging Face dataset. Its loading script is never downloaded or run."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath

from earmark.errors import FormatError, summarize_error
from earmark.formats.audio_paths import AUDIO_SUFFIX_PATTERN
from earmark.formats.binary_tables import MAX_EXPANDED_BYTES
from earmark.formats.context import format_names
from earmark.formats.kaldi import KALDI_FILE_PATTERN
from earmark.formats.manifest import SPLIT_ALIASES, Split
from earmark.formats.registry import MANIFEST_READERS, SIDECAR_READERS
from earmark.utils.hub_client import configure_hub
from earmark.utils.hub_token import get_hub_token

DOWNLOAD_THREAD_COUNT = 8

_DATASET_ID_PATTERN = re.compile(r"\w[\w.-]*/\w[\w.-]*(?:/\w[\w.-]*)*", re.ASCII)
_SHARD_SUFFIX_PATTERN = re.compile(r"-\d+(?:-of-\d+.*)?$")


def is_hub_dataset_id(path: Path) -> bool:
    """Return whether `path` is owner/name, with an optional subdirectory, and not a mistyped local path."""
    if not _DATASET_ID_PATTERN.fullmatch(path.as_posix()) or Path(path.parts[0]).exists():
        return False
    return not _is_data_file(path) and path.suffix.lower() != ".zip"


def infer_split(manifest_path: Path | PurePosixPath) -> Split | None:
    """Return the split that names `manifest_path`, as in test-00000-of-00002.parquet, or its directory."""
    stem = _SHARD_SUFFIX_PATTERN.sub("", manifest_path.stem)
    return SPLIT_ALIASES.get(stem) or SPLIT_ALIASES.get(manifest_path.parent.name)


def download_hub_dataset(dataset_id: str, preferred_split: Split | None = None) -> Path:
    """Download `dataset_id` to the Hub cache, and return the directory of its snapshot.

    If some Parquet files belong to `preferred_split`, the other Parquet files are not downloaded.
    """
    from huggingface_hub import HfApi, RepoFile, hf_hub_download
    from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

    configure_hub()
    owner, name, *subdirectory_parts = dataset_id.split("/")
    repository = f"{owner}/{name}"
    subdirectory = "/".join(subdirectory_parts)
    token = get_hub_token()
    try:
        tree = HfApi(token=token).list_repo_tree(
            repository, subdirectory or None, recursive=True, repo_type="dataset"
        )
        sizes = {PurePosixPath(item.path): item.size for item in tree if isinstance(item, RepoFile)}
        files = _select_files(
            [file for file in sizes if file.is_relative_to(subdirectory)], dataset_id, preferred_split
        )
        if (byte_count := sum(sizes[file] for file in files)) > MAX_EXPANDED_BYTES:
            raise FormatError(
                f"{dataset_id} has {byte_count / 1e9:,.0f} GB; "
                f"the limit is {MAX_EXPANDED_BYTES / 1e9:,.0f} GB. "
                f"Name one of its directories, as in {repository}/DIRECTORY."
            )
        first_path = Path(hf_hub_download(repository, str(files[0]), repo_type="dataset", token=token))
        snapshot_directory = first_path.parents[len(files[0].parts) - 1]

        def download_file(file: PurePosixPath) -> str:
            # The snapshot is named by its commit, which pins all files to one revision.
            return hf_hub_download(
                repository, str(file), repo_type="dataset", revision=snapshot_directory.name, token=token
            )

        with ThreadPoolExecutor(DOWNLOAD_THREAD_COUNT) as executor:
            list(executor.map(download_file, files[1:]))
    except FormatError:
        raise
    except GatedRepoError:
        raise FormatError(
            f"The dataset {repository} is gated. Accept its terms on the Hub, and set HF_TOKEN."
        ) from None
    except RepositoryNotFoundError:
        raise FormatError(
            f"{dataset_id} does not exist, as a path or a Hub dataset. If it is private, set HF_TOKEN."
        ) from None
    except Exception as error:  # the Hub client passes on the errors of its HTTP and storage clients
        raise FormatError(
            f"{dataset_id} does not exist as a path, and cannot be downloaded from the Hub: "
            f"{summarize_error(error)}"
        ) from None
    return snapshot_directory / subdirectory


def _is_data_file(file: Path | PurePosixPath) -> bool:
    suffix = file.suffix.lower()
    return (
        suffix in MANIFEST_READERS
        or suffix in SIDECAR_READERS
        or bool(AUDIO_SUFFIX_PATTERN.fullmatch(suffix))
    )


def _select_files(
    files: list[PurePosixPath], dataset_id: str, preferred_split: Split | None
) -> list[PurePosixPath]:
    data_files = [file for file in files if _is_data_file(file) or KALDI_FILE_PATTERN.fullmatch(file.name)]
    shards = {file for file in data_files if file.suffix in (".parquet", ".arrow")}
    if not shards and not any(AUDIO_SUFFIX_PATTERN.fullmatch(file.suffix) for file in files):
        raise FormatError(
            f"{dataset_id} has no Parquet or audio files. Datasets of archives or loading scripts are not "
            "supported: download and extract it, and import the directory."
        )
    # Configurations are usually languages, which must not be mixed under one --language.
    configurations = {
        file.parent.parent if file.parent.name in SPLIT_ALIASES else file.parent for file in shards
    }
    if len(configurations) > 1:
        repository = "/".join(dataset_id.split("/")[:2])
        choices = format_names(f"{repository}/{directory}" for directory in sorted(configurations))
        raise FormatError(f"{dataset_id} has several configurations. Name one of {choices}.")
    other_shards = {file for file in shards if infer_split(file) != preferred_split}
    if preferred_split and other_shards != shards:
        return [file for file in data_files if file not in other_shards]
    return data_files
