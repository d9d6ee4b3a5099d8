"""RPC handlers of the Models tab."""

from dataclasses import dataclass
from enum import StrEnum, auto

from pydantic import SecretStr

from annotate.models import deletion, overview
from annotate.models.overview import LanguageDefault, ModelDescription
from annotate.training.model_registry import get_default_model
from annotate.training.promotion import choose_default_model
from annotate.workspace import Workspace
from demo.api.rpc import rpc_endpoint
from demo.auth.permissions import Role
from demo.auth.principal import Principal
from earmark.checkpoints.hub_status import fetch_account_name
from earmark.errors import EarmarkError
from earmark.languages.registry import UNDETERMINED_LANGUAGE, normalize_language_code
from earmark.utils import hub_token


class TokenSource(StrEnum):
    """Where the token in use comes from."""

    NONE = auto()
    SAVED = auto()  # on the Models page
    ENVIRONMENT = auto()  # HF_TOKEN, or the Hub client's own login


@dataclass(frozen=True)
class ModelsOverview:
    """The content of the Models page. It never includes the token."""

    models: list[ModelDescription]
    defaults: list[LanguageDefault]
    token_source: TokenSource
    is_admin: bool
    is_space: bool


@rpc_endpoint(role=Role.VISITOR)
def get_models_overview(principal: Principal) -> ModelsOverview:
    """Return the models and the defaults, without querying the Hub. A visitor sees no fine-tuned models."""
    workspace = principal.context.workspace
    names = overview.list_model_names(workspace, include_finetuned=not principal.is_visitor)
    return ModelsOverview(
        models=[overview.describe_model(workspace, name) for name in names],
        defaults=[] if principal.is_visitor else overview.list_language_defaults(workspace),
        token_source=_get_token_source(workspace),
        is_admin=principal.role == Role.ADMIN,
        is_space=workspace.settings.is_space,
    )


@rpc_endpoint(role=Role.VISITOR)
def refresh_hub_statuses(principal: Principal, force: bool = False) -> None:
    """Query the Hub for the models whose status has expired. An admin's `force` queries it for all."""
    workspace = principal.context.workspace
    workspace.services.hub_statuses.refresh_statuses(
        workspace.catalog.list_base_models().values(), force=force and principal.role == Role.ADMIN
    )


@rpc_endpoint(role=Role.ADMIN)
def save_hub_token(principal: Principal, token: SecretStr) -> str:
    """Save `token` if the Hub accepts it, and return the name of its account."""
    token_text = token.get_secret_value().strip()
    account_name = fetch_account_name(token_text)
    hub_token.save_token(principal.workspace.paths, token_text)
    _clear_access_state(principal.workspace)
    return account_name


@rpc_endpoint(role=Role.ADMIN)
def delete_hub_token(principal: Principal) -> None:
    """Delete the saved token."""
    hub_token.delete_saved_token(principal.workspace.paths)
    _clear_access_state(principal.workspace)


@rpc_endpoint(role=Role.ADMIN)
def start_model_download(principal: Principal, name: str) -> None:
    """Start downloading the model `name` in the background."""
    _require_listed_model(principal.workspace, name)
    principal.workspace.services.downloads.start_download(name)


@rpc_endpoint(role=Role.ADMIN)
def cancel_model_download(principal: Principal, name: str) -> None:
    """Stop the background download of `name`."""
    principal.workspace.services.downloads.cancel_download(name)


@rpc_endpoint(role=Role.ADMIN, durable=True)
def delete_model(principal: Principal, name: str) -> None:
    """Delete the download of `name` or, if it is a fine-tuned model, the model and its run."""
    deletion.delete_model(principal.workspace, name)


@rpc_endpoint(role=Role.ADMIN, durable=True)
def set_default_model(principal: Principal, language: str, name: str | None) -> None:
    """Make `name` the default model of `language`. None restores the catalog's default."""
    code = normalize_language_code(language)
    if code is None or code == UNDETERMINED_LANGUAGE:
        raise EarmarkError("Enter a language code, such as sw.")
    if name is not None:
        _require_listed_model(principal.workspace, name)  # reviewers may use no other model
    choose_default_model(principal.workspace, code, name)


def get_permitted_default_model(principal: Principal, language: str) -> str | None:
    """Return the team's default model for `language`, or the catalog's if the principal may not use that."""
    workspace = principal.context.workspace
    model_name = get_default_model(workspace, language)
    if principal.is_visitor and model_name not in workspace.catalog.list_catalog_models():
        return next(iter(workspace.catalog.list_models_for_language(language)), None)
    return model_name


def _get_token_source(workspace: Workspace) -> TokenSource:
    if hub_token.read_saved_token(workspace.paths):
        return TokenSource.SAVED
    return TokenSource.ENVIRONMENT if hub_token.get_hub_token(workspace.paths) else TokenSource.NONE


def _clear_access_state(workspace: Workspace) -> None:
    workspace.services.hub_statuses.clear_statuses()
    workspace.services.downloads.clear_errors()


def _require_listed_model(workspace: Workspace, name: str) -> None:
    if name not in overview.list_model_names(workspace, include_finetuned=True):
        raise EarmarkError(f"There is no model {name}. It may have been deleted.")
