"""The state of each model and each language's default, as the Models page shows them."""

from dataclasses import dataclass
from enum import StrEnum, auto

from sqlalchemy import select

from annotate.models.deletion import list_finetuned_names
from annotate.models.downloads import DownloadProgress
from annotate.training.model_registry import NO_PREVIOUS_MODEL, list_default_rows
from annotate.workspace import Workspace
from earmark.checkpoints.catalog import MAX_SPECIALIZED_LANGUAGES, ModelSpec
from earmark.checkpoints.download import find_cached_checkpoint
from earmark.checkpoints.hub_status import ModelAccess
from earmark.checkpoints.metadata import list_weight_files
from earmark.errors import EarmarkError
from earmark.languages.registry import UNDETERMINED_LANGUAGE
from earmark.utils.hub_token import remove_environment_hint
from storage.tables import SegmentTotals

BYTES_PER_MB = 1_000_000


class ModelOrigin(StrEnum):
    """Where a model's files come from."""

    HUB = auto()
    LOCAL = auto()  # a catalog entry with a path
    FINETUNED = auto()


class DefaultOrigin(StrEnum):
    """What set a language's default model."""

    CATALOG = auto()
    CHOICE = auto()
    PROMOTION = auto()


@dataclass(frozen=True)
class ModelDescription:
    """A model's properties and state. It omits the source, which may be a path on the server."""

    name: str
    title: str | None
    origin: ModelOrigin
    url: str | None
    languages: list[str]
    license: str  # the catalog's
    hub_license: str | None  # None until the Hub has given one
    is_gated: bool
    access: ModelAccess | None  # None until the Hub has been queried
    size_bytes: int | None
    published_accuracy: str | None
    is_base_only: bool
    is_downloaded: bool
    alternative: str | None  # an open model to offer when this one is unavailable
    download: DownloadProgress | None
    download_error: str | None
    error: str | None  # why the name does not resolve


@dataclass(frozen=True)
class LanguageDefault:
    """A language's default model."""

    code: str
    name: str
    model: str | None
    origin: DefaultOrigin
    catalog_model: str | None  # the default that applies without a choice or a promotion


def list_model_names(workspace: Workspace, *, include_finetuned: bool) -> list[str]:
    """List the catalog's models, followed by the fine-tuned ones."""
    finetuned_names = list_finetuned_names(workspace) if include_finetuned else []
    return list(dict.fromkeys([*workspace.catalog.list_base_models(), *finetuned_names]))


def describe_model(workspace: Workspace, name: str) -> ModelDescription:
    """Return the state of the model `name`, without network access."""
    services = workspace.services
    try:
        spec, error = workspace.catalog.resolve_model(name), None
    except EarmarkError as resolution_error:
        spec, error = ModelSpec(name, source=""), str(resolution_error)
    is_on_hub = error is None and not spec.is_local
    hub_status = services.hub_statuses.get_status(spec) if is_on_hub else None
    access = hub_status.access if hub_status else None
    path = None if error else find_cached_checkpoint(spec)
    if path:
        size_bytes: int | None = sum(file.stat().st_size for file in list_weight_files(path))
    elif hub_status and hub_status.size_bytes:
        size_bytes = hub_status.size_bytes
    else:
        size_bytes = round(spec.size_mb * BYTES_PER_MB) if spec.size_mb else None
    download_error = None if path else services.downloads.get_error(name)
    return ModelDescription(
        name=spec.name,
        title=spec.title,
        origin=_get_origin(workspace, name, is_on_hub),
        url=spec.url if is_on_hub else None,
        languages=spec.languages,
        license=spec.license,
        hub_license=hub_status.license if hub_status else None,
        is_gated=access in (ModelAccess.GATED, ModelAccess.GRANTED)
        or (spec.gated and access is not ModelAccess.OPEN),
        access=access,
        size_bytes=size_bytes,
        published_accuracy=spec.published_accuracy,
        is_base_only=spec.base_only,
        is_downloaded=path is not None,
        alternative=spec.alternative,
        download=services.downloads.get_progress(name),
        download_error=download_error and remove_environment_hint(download_error),
        error=error,
    )


def list_language_defaults(workspace: Workspace) -> list[LanguageDefault]:
    """List the defaults of the languages that are defined, in use, or served by a specialized model."""
    catalog = workspace.catalog
    with workspace.database.read() as session:
        default_rows = list_default_rows(session)
        used_codes = session.scalars(select(SegmentTotals.language).where(SegmentTotals.segment_count > 0))
        codes = dict.fromkeys([*workspace.languages.list_languages(), *default_rows, *used_codes])
    for spec in catalog.list_catalog_models().values():
        if len(spec.languages) <= MAX_SPECIALIZED_LANGUAGES:
            codes |= dict.fromkeys(spec.languages)
    codes.pop(UNDETERMINED_LANGUAGE, None)

    defaults = []
    for code in codes:
        model = catalog_model = next(iter(catalog.list_models_for_language(code)), None)
        origin = DefaultOrigin.CATALOG
        if row := default_rows.get(code):
            model = row.model
            is_choice = row.previous_model == NO_PREVIOUS_MODEL
            origin = DefaultOrigin.CHOICE if is_choice else DefaultOrigin.PROMOTION
        name = workspace.languages.load_language_or_default(code).name
        defaults.append(LanguageDefault(code, name, model, origin, catalog_model))
    return defaults


def _get_origin(workspace: Workspace, name: str, is_on_hub: bool) -> ModelOrigin:
    if is_on_hub:
        return ModelOrigin.HUB
    return ModelOrigin.FINETUNED if name in list_finetuned_names(workspace) else ModelOrigin.LOCAL
