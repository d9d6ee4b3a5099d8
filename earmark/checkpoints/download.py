"""Checkpoint lookup in the Hub cache, download, and translation of download errors."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath
from typing import Any

import httpx2
from huggingface_hub import (
    HfApi,
    constants,
    errors,
    file_download,
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    scan_cache_dir,
    try_to_load_from_cache,
)
from huggingface_hub.hf_api import RepoFile
from tqdm import tqdm

from earmark.checkpoints.catalog import ModelSpec, apply_model_metadata
from earmark.checkpoints.metadata import METADATA_FILE_NAME, WEIGHT_FILE_SUFFIXES, get_checkpoint_directory
from earmark.errors import FormatError, ModelError, summarize_error
from earmark.settings import LANGUAGES_DIRECTORY_NAME
from earmark.utils.files import read_json
from earmark.utils.hub_client import configure_hub
from earmark.utils.hub_token import TOKEN_HINT, get_hub_token
from earmark.utils.progress import ProgressCallback, ProgressEvent, ProgressStage

# In order of preference. Only the first that a repository has is downloaded.
STANDARD_WEIGHT_FILE_NAMES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
METADATA_PROBE_TIMEOUT_SECONDS = 5
# Progress is reported, and cancellation takes effect, once per chunk. The client's default is 10 MB.
DOWNLOAD_CHUNK_BYTES = 256 * 1024
# The client reports a failure in its native code, such as Xet's, as a plain RuntimeError.
HUB_ERRORS = (OSError, RuntimeError, httpx2.HTTPError, errors.HFValidationError)

_AUXILIARY_FILE_PATTERNS = ("*.json", "*.txt", "*.model", "*.npz")
_TRANSFORMERS_FILE_PATTERNS = ("config.json", "tokenizer*", "*processor_config.json")
_FINETUNED_FILE_PATTERNS = ("config.json", METADATA_FILE_NAME)
_BARE_ENCODER_FILE_PATTERNS = ("config.json", "*processor_config.json")
_BARE_ENCODER_ARCHITECTURE_SUFFIXES = ("Model", "ForPreTraining")


def find_cached_checkpoint(spec: ModelSpec) -> Path | None:
    """Return the file or directory of `spec` if it is complete on this machine, without network access."""
    if spec.is_local:
        path = Path(spec.source, spec.file or "")
        return path if path.exists() else None
    for file_name in [spec.file] if spec.file else STANDARD_WEIGHT_FILE_NAMES:
        cached_path = try_to_load_from_cache(spec.source, file_name, revision=spec.revision)
        if not isinstance(cached_path, str):
            continue
        if spec.file:
            return Path(cached_path)
        # Earmark downloads the weights last, but another program may have downloaded only them.
        directory = Path(cached_path).parent
        if _has_auxiliary_files(directory):
            return directory
    return None


def _has_auxiliary_files(directory: Path) -> bool:
    def has_files(patterns: tuple[str, ...]) -> bool:
        return all(any(directory.glob(pattern)) for pattern in patterns)

    if has_files(_TRANSFORMERS_FILE_PATTERNS) or has_files(_FINETUNED_FILE_PATTERNS):
        return True
    return has_files(_BARE_ENCODER_FILE_PATTERNS) and _declares_bare_encoder(directory / "config.json")


def _declares_bare_encoder(config_path: Path) -> bool:
    try:
        config = read_json(config_path)
    except FormatError:  # loading the model reports it
        return False
    match config:
        case {"architectures": [str(architecture)]}:
            return architecture.endswith(_BARE_ENCODER_ARCHITECTURE_SUFFIXES)
    return False


def download_checkpoint(spec: ModelSpec, on_progress: ProgressCallback | None = None) -> Path:
    """Return the file or directory of `spec`, downloading it if needed. Progress is in bytes."""
    if path := find_cached_checkpoint(spec):
        return path
    if spec.is_local:
        raise ModelError(f"{spec.name} is missing: {Path(spec.source, spec.file or '')} does not exist.")
    with _translate_download_errors(spec):
        return _download_files(spec, on_progress)


def delete_cached_checkpoint(spec: ModelSpec) -> None:
    """Delete the files of `spec` from the Hub cache. Other checkpoints of its repository stay."""
    path = find_cached_checkpoint(spec)
    if path is None:
        return
    cache = scan_cache_dir(constants.HF_HUB_CACHE)
    path = path.parent.resolve() / path.name  # the scan resolves directories, but not the files' links
    files = [
        file
        for repository in cache.repos
        for revision in repository.revisions
        for file in revision.files
        if path in (file.file_path, file.file_path.parent)
    ]
    cache.delete_files(*files).execute()
    if find_cached_checkpoint(spec):  # the client only logs a failed deletion
        raise ModelError(f"{spec.name} could not be deleted from {constants.HF_HUB_CACHE}.")


def download_base_model(
    spec: ModelSpec, on_progress: ProgressCallback | None = None
) -> tuple[ModelSpec, Path]:
    """Download `spec` for training. A fine-tune comes with its fingerprints, and its license in the spec."""
    was_cached = find_cached_checkpoint(spec) is not None
    path = download_checkpoint(spec, on_progress)
    if spec.is_local:
        return spec, path
    directory = get_checkpoint_directory(path)
    # transformers caches a fine-tune without Earmark's files, and it would then pass for a stock model.
    if was_cached and path.suffix != ".pt" and not (directory / METADATA_FILE_NAME).exists():
        pinned_spec = _pin_cached_revision(spec, directory)
        if _has_remote_metadata(pinned_spec):
            with _translate_download_errors(spec):
                _download_files(pinned_spec, on_progress)
    is_described = spec.license != ModelSpec.license  # by a catalog entry, which takes precedence
    return spec if is_described else apply_model_metadata(spec, directory), path


def download_checkpoint_file(spec: ModelSpec, directory: Path, file_name: str) -> Path:
    """Download one more file, such as an adapter, into the cached checkpoint `directory` of `spec`."""
    pinned_spec = _pin_cached_revision(spec, directory)
    with _translate_download_errors(replace(spec, name=f"{file_name} of {spec.name}")):
        return _download_file(pinned_spec, _get_repository_path(spec, file_name), lambda _byte_count: None)


def _get_repository_path(spec: ModelSpec, file_name: str) -> str:
    """Return the path, within the repository, of the file `file_name` beside the weights of `spec`."""
    return str(PurePosixPath(spec.file or "").parent / file_name)


def _pin_cached_revision(spec: ModelSpec, directory: Path) -> ModelSpec:
    """Return `spec` at the commit of its cached `directory`, because its branch may have moved since."""
    subdirectory_count = len(PurePosixPath(spec.file or "").parent.parts)
    return replace(spec, revision=directory.parts[-1 - subdirectory_count])


def _has_remote_metadata(spec: ModelSpec) -> bool:
    configure_hub()
    url = hf_hub_url(spec.source, _get_repository_path(spec, METADATA_FILE_NAME), revision=spec.revision)
    try:
        get_hf_file_metadata(url, token=get_hub_token(), timeout=METADATA_PROBE_TIMEOUT_SECONDS)
    except HUB_ERRORS:  # there is no such file, or the machine is offline, where a cached model must train
        return False
    return True


@contextmanager
def _translate_download_errors(spec: ModelSpec) -> Iterator[None]:
    configure_hub()
    try:
        yield
    except HUB_ERRORS as error:
        raise ModelError(_format_download_error(spec, error)) from error


def _download_files(spec: ModelSpec, on_progress: ProgressCallback | None) -> Path:
    tree = HfApi(token=get_hub_token()).list_repo_tree(spec.source, revision=spec.revision, recursive=True)
    file_sizes = {item.path: item.size for item in tree if isinstance(item, RepoFile)}
    file_names = select_checkpoint_files(spec, list(file_sizes))
    total_bytes = sum(file_sizes[file_name] for file_name in file_names)
    completed_bytes = 0

    def report_progress(file_bytes: int) -> None:
        if on_progress:
            stage = ProgressStage.DOWNLOADING_MODEL
            on_progress(ProgressEvent(stage, completed_bytes + file_bytes, total_bytes, spec.name))

    for file_name in file_names:
        report_progress(0)
        path = _download_file(spec, file_name, report_progress)
        completed_bytes += file_sizes[file_name]
    if file_names[-1] in STANDARD_WEIGHT_FILE_NAMES and not spec.file:
        return path.parent
    return path


def _download_file(spec: ModelSpec, file_name: str, report_progress: Callable[[int], None]) -> Path:
    """Download one file over HTTP. An exception from `report_progress` stops the transfer."""
    # A Xet transfer ignores that exception, and can be aborted only together with the bucket's transfers.
    # HF_HUB_DISABLE_XET would also disable uploads, which some repositories accept only through Xet.
    file_download.is_xet_available = lambda: False  # type: ignore[attr-defined]
    constants.DOWNLOAD_CHUNK_SIZE = DOWNLOAD_CHUNK_BYTES
    path = hf_hub_download(
        spec.source,
        file_name,
        revision=spec.revision,
        token=get_hub_token(),
        tqdm_class=_create_tqdm_class(report_progress),
    )
    return Path(path)


def select_checkpoint_files(spec: ModelSpec, repository_files: list[str]) -> list[str]:
    """Return those of `repository_files` that `spec` needs, in download order, or raise ModelError."""
    weights_name = _select_weight_file(spec, repository_files)
    # The weights come last, because `find_cached_checkpoint` takes them as the mark of completion.
    # Before them comes earmark.json, which `download_base_model` takes as that mark.
    file_names = _select_auxiliary_files(weights_name, repository_files)
    file_names.sort(key=lambda name: name.endswith(METADATA_FILE_NAME))
    return [*file_names, weights_name]


def _select_weight_file(spec: ModelSpec, repository_files: list[str]) -> str:
    weight_files = [name for name in repository_files if name.endswith(WEIGHT_FILE_SUFFIXES)]
    standard_files = (name for name in STANDARD_WEIGHT_FILE_NAMES if name in repository_files)
    selected = spec.file or next(standard_files, None)
    if selected is None and len(weight_files) == 1 and "adapter_config.json" not in repository_files:
        selected = weight_files[0]
    if selected is not None and selected in repository_files:
        return selected
    hint = "It holds no checkpoints."
    if weight_files:
        hint = f"It has {', '.join(weight_files)}. Name one as {spec.source}:FILE."
    raise ModelError(
        f"{spec.name} is missing: {spec.source} has no {selected or 'complete set of weights'}. {hint}"
    )


def _select_auxiliary_files(weights_name: str, repository_files: list[str]) -> list[str]:
    """Return the configuration, tokenizer, shard and language files that accompany `weights_name`."""
    weights_path = PurePosixPath(weights_name)
    if weights_path.suffix == ".pt":  # self-contained
        return []
    patterns = list(_AUXILIARY_FILE_PATTERNS)
    definition_pattern = str(weights_path.parent / LANGUAGES_DIRECTORY_NAME / "*.toml")
    if weights_name.endswith(".index.json"):
        patterns.append(weights_name.removesuffix(".index.json").replace(".", "-*."))
    return [
        name
        for name in repository_files
        if PurePosixPath(name).parent == weights_path.parent
        and name not in (weights_name, *STANDARD_WEIGHT_FILE_NAMES)
        and any(fnmatch(name, pattern) for pattern in patterns)
    ] + [name for name in repository_files if fnmatch(name, definition_pattern)]


def _create_tqdm_class(report_progress: Callable[[int], None]) -> Any:
    """Return a tqdm class that prints nothing and passes the received byte count to `report_progress`."""

    class CallbackProgressBar(tqdm):  # type: ignore[misc]
        def __init__(self, *_args: Any, initial: int = 0, **_kwargs: Any) -> None:
            super().__init__(initial=initial, file=io.StringIO())

        def update(self, n: float = 1) -> None:
            self.n += n
            report_progress(int(self.n))

    return CallbackProgressBar


def _format_download_error(spec: ModelSpec, error: BaseException) -> str:
    name = spec.name
    if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__:
        error = error.__cause__
    match error:
        case errors.GatedRepoError():  # a subclass of RepositoryNotFoundError, so it must come first
            return f"{name} is gated: accept its terms at {spec.url}, then {TOKEN_HINT}."
        case errors.RepositoryNotFoundError() | errors.HFValidationError():
            return (
                f"{name} is missing: {spec.url} does not exist or is private. "
                f"Check the name, or {TOKEN_HINT}."
            )
        case errors.RemoteEntryNotFoundError():
            return f"{name} is missing: {spec.url} has no such file."
        case errors.RevisionNotFoundError():
            return f"{name} is missing: {spec.url} has no revision {spec.revision}. Check the name."
        case errors.HfHubHTTPError() if error.response.status_code in (401, 403):
            return (
                f"{name} was refused by the Hub (HTTP {error.response.status_code}): "
                f"check that you can open {spec.url}, then {TOKEN_HINT}."
            )
        case errors.HfHubHTTPError():
            status_code = error.response.status_code
            return f"{name} is unavailable: the Hub returned HTTP {status_code}. Try again later."
        case errors.OfflineModeIsEnabled():
            return f"{name} is not downloaded, and you are offline: unset HF_HUB_OFFLINE to download it."
        case httpx2.ConnectError() | httpx2.ConnectTimeout() | httpx2.ProxyError():
            return f"{name} is not downloaded, and you are offline: the Hub is unreachable. Reconnect."
        case OSError() if error.errno:
            return f"{name} cannot be saved: {error.strerror}. Free disk space, or change HF_HOME."
    return (
        f"{name} was interrupted while downloading ({summarize_error(error)}). "
        "Check the connection and try again."
    )
