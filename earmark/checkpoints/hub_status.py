"""What the Hub says about a model today, and about a token."""

import re
from dataclasses import dataclass
from enum import StrEnum, auto

import httpx2
from huggingface_hub import HfApi, ModelInfo, constants, errors, get_hf_file_metadata, get_session, hf_hub_url

from earmark.checkpoints.catalog import ModelSpec
from earmark.checkpoints.download import HUB_ERRORS, select_checkpoint_files
from earmark.errors import EarmarkError, ModelError
from earmark.utils.hub_client import configure_hub

REQUEST_TIMEOUT_SECONDS = 10

_TOKEN_PATTERN = re.compile(r"[!-~]{1,2048}")  # what an HTTP header can carry


class ModelAccess(StrEnum):
    """Whether a model's files can be downloaded."""

    OPEN = auto()
    GRANTED = auto()  # gated, and the token's owner has accepted the terms
    GATED = auto()  # gated, and there is no token or it has no access
    MISSING = auto()  # the repository or checkpoint does not exist, or is private
    UNAUTHORIZED = auto()  # HTTP 401 or 403, with or without a token
    UNKNOWN = auto()  # the Hub is unreachable


@dataclass(frozen=True)
class HubStatus:
    """A model's access, license and download size. A field that the Hub does not give is None."""

    access: ModelAccess
    license: str | None = None
    size_bytes: int | None = None


def fetch_hub_status(spec: ModelSpec, token: str | None) -> HubStatus:
    """Query the Hub for `spec` with `token`. A failure is reported in the result's `access`."""
    configure_hub()
    try:
        info = HfApi(token=token).model_info(
            spec.source, revision=spec.revision, files_metadata=True, timeout=REQUEST_TIMEOUT_SECONDS
        )
    except HUB_ERRORS as error:
        return HubStatus(_classify_error(error))
    license_name = _get_license_name(info)
    file_sizes = {file.rfilename: file.size or 0 for file in info.siblings or []}
    try:
        file_names = select_checkpoint_files(spec, list(file_sizes))
    except ModelError:
        return HubStatus(ModelAccess.MISSING, license_name)
    access = _check_gated_access(spec, file_names[-1], token) if info.gated else ModelAccess.OPEN
    return HubStatus(access, license_name, sum(file_sizes[name] for name in file_names) or None)


def fetch_account_name(token: str) -> str:
    """Return the name of the account that owns `token`. No error that this raises contains the token."""
    if not _TOKEN_PATTERN.fullmatch(token):
        raise EarmarkError("That is not a Hugging Face token. Copy the whole token, which starts with hf_.")
    configure_hub()
    try:
        # `HfApi.whoami` has no timeout.
        response = get_session().get(
            f"{constants.ENDPOINT}/api/whoami-v2",
            headers={"Authorization": f"Bearer {token}"},
            timeout=REQUEST_TIMEOUT_SECONDS,
        )
    except HUB_ERRORS:
        raise EarmarkError("The token cannot be checked, because Hugging Face is unreachable.") from None
    if response.status_code == httpx2.codes.UNAUTHORIZED:
        raise EarmarkError("Hugging Face rejected that token. It may be incomplete, revoked or expired.")
    if not response.is_success:
        raise EarmarkError(f"The token cannot be checked: Hugging Face returned HTTP {response.status_code}.")
    return str(response.json()["name"])


def _get_license_name(info: ModelInfo) -> str | None:
    if info.card_data is None:
        return None
    # A custom license is "other", with its name in a second field. Either field may be a list.
    names = info.card_data.get("license_name") or info.card_data.get("license")
    return ", ".join(names) if isinstance(names, list) else names


def _check_gated_access(spec: ModelSpec, file_name: str, token: str | None) -> ModelAccess:
    url = hf_hub_url(spec.source, file_name, revision=spec.revision)
    try:
        get_hf_file_metadata(url, token=token, timeout=REQUEST_TIMEOUT_SECONDS)
    except HUB_ERRORS as error:
        access = _classify_error(error)
        # A valid fine-grained token can lack the permission to read gated repositories.
        return ModelAccess.GATED if access is ModelAccess.UNAUTHORIZED else access
    return ModelAccess.GRANTED


def _classify_error(error: Exception) -> ModelAccess:
    match error:
        case errors.GatedRepoError():  # a subclass of RepositoryNotFoundError, so it must come first
            return ModelAccess.GATED
        case errors.RepositoryNotFoundError() | errors.RevisionNotFoundError() | errors.HFValidationError():
            return ModelAccess.MISSING
        case errors.HfHubHTTPError() if error.response.status_code in (401, 403):
            return ModelAccess.UNAUTHORIZED
    return ModelAccess.UNKNOWN
