"""The values of the `model` parameter: model names, language codes and `whisper-1`."""

from http import HTTPStatus

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from annotate.corpus.recordings import list_stored_languages
from annotate.training.model_registry import get_default_model, list_default_rows
from demo.api.openai.errors import ParameterError
from demo.auth.principal import Principal, get_principal
from earmark.errors import EarmarkError
from earmark.languages.registry import UNDETERMINED_LANGUAGE, normalize_language_code

DEFAULT_MODEL_ALIAS = "whisper-1"


def list_models(request: Request) -> Response:
    """Respond to GET /v1/models with the IDs that the sender may use."""
    principal = get_principal(request)
    model_ids = [*_list_model_names(principal), DEFAULT_MODEL_ALIAS, *sorted(_list_languages(principal))]
    models = [
        {"id": model_id, "object": "model", "created": 0, "owned_by": "earmark"}
        for model_id in dict.fromkeys(model_ids)
    ]
    return JSONResponse({"object": "list", "data": models})


def resolve_model_id(principal: Principal, model_id: str, language: str | None) -> tuple[str, str | None]:
    """Return the model name and the language code that `model_id` and `language` select."""
    if model_id in _list_model_names(principal):
        return model_id, language
    if model_id == DEFAULT_MODEL_ALIAS:
        language = language or _require_server_language(principal)
        return _require_default_model(principal, language), language
    if model_id in _list_languages(principal):
        if language not in (None, model_id):
            raise ParameterError("language", f"language={language} conflicts with model={model_id}.")
        return _require_default_model(principal, model_id), model_id
    try:
        principal.check_model_access([model_id])
        return principal.context.workspace.catalog.resolve_model(model_id).name, language
    except EarmarkError as error:
        message = f"The model {model_id!r} is not in /v1/models. {error}"
        raise ParameterError("model", message, HTTPStatus.NOT_FOUND) from None


def _require_server_language(principal: Principal) -> str:
    """Return the configured language, or else the team's only one, if the team has chosen its model."""
    workspace = principal.context.workspace
    try:
        if language := normalize_language_code(workspace.settings.api_language):
            return language
    except EarmarkError as error:
        raise ParameterError("language", f"The server's EARMARK_API_LANGUAGE is invalid. {error}") from None
    with workspace.database.read() as session:
        chosen_languages = set(list_default_rows(session))
    team_languages = {*chosen_languages, *list_stored_languages(workspace)} - {UNDETERMINED_LANGUAGE}
    if chosen_languages and len(team_languages) == 1 and not principal.is_visitor:
        return team_languages.pop()
    raise ParameterError(
        "language",
        f"language is required, because {DEFAULT_MODEL_ALIAS} means that language's default model. "
        "Send language, send a language code as model, or set EARMARK_API_LANGUAGE on the server.",
    )


def _list_model_names(principal: Principal) -> list[str]:
    catalog = principal.context.workspace.catalog
    registered_models = {} if principal.is_visitor else catalog.list_registered_models()
    return [*catalog.list_catalog_models(), *registered_models]


def _list_languages(principal: Principal) -> set[str]:
    """Return the codes of the languages that have a default model for `principal`."""
    workspace = principal.context.workspace
    languages = {code for spec in workspace.catalog.list_catalog_models().values() for code in spec.languages}
    if not principal.is_visitor:
        with workspace.database.read() as session:
            languages.update(list_default_rows(session))
    return languages


def _require_default_model(principal: Principal, language: str) -> str:
    workspace = principal.context.workspace
    model_name = get_default_model(workspace, language)
    if principal.is_visitor and model_name not in _list_model_names(principal):  # fine-tunes are private
        model_name = next(iter(workspace.catalog.list_models_for_language(language)), None)
    if model_name is None:
        raise ParameterError("language", f"The language {language} has no default model. Name one in model.")
    return model_name
