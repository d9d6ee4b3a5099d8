"""Registered fine-tuned models, and each language's default model."""

import shutil
from pathlib import Path

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from annotate.workspace import Workspace
from earmark.checkpoints.catalog import Catalog
from earmark.checkpoints.metadata import METADATA_FILE_NAME, ModelMetadata, read_model_metadata
from earmark.errors import EarmarkError
from earmark.inference.model import load_model
from earmark.languages.definitions import LanguageRegistry
from earmark.utils.files import create_directory_atomically
from storage.tables import Promotion

NAME_SUFFIX_CHARACTERS = 6  # of the model's ID
# The `previous_model` of a row that records an admin's choice, which cannot be rolled back.
NO_PREVIOUS_MODEL = ""


def get_active_promotion(session: Session, language: str) -> Promotion | None:
    """Return the promotion that a rollback of `language` would undo."""
    row = find_default_row(session, language)
    return row if row and row.previous_model != NO_PREVIOUS_MODEL else None


def find_default_row(session: Session, language: str) -> Promotion | None:
    """Return the promotion or admin's choice that sets the default model of `language`."""
    query = select(Promotion).where(Promotion.language == language, ~Promotion.is_rolled_back)
    return session.scalar(query.order_by(Promotion.id.desc()).limit(1))


def list_default_rows(session: Session) -> dict[str, Promotion]:
    """Return the result of `find_default_row` for each language that has one."""
    query = select(Promotion).where(~Promotion.is_rolled_back).order_by(Promotion.id)
    return {row.language: row for row in session.scalars(query)}


def list_default_models(workspace: Workspace) -> list[str]:
    """List the models that are a language's default by a promotion or an admin's choice."""
    with workspace.database.read() as session:
        return [row.model for row in list_default_rows(session).values()]


def get_default_model(workspace: Workspace, language: str) -> str | None:
    """Return the model that was last promoted or chosen for `language`, or else the catalog's default."""
    with workspace.database.read() as session:
        return resolve_default_model(session, workspace.catalog, language)


def resolve_default_model(session: Session, catalog: Catalog, language: str) -> str | None:
    """Return the default model of `language`, as the open transaction `session` sees it."""
    if row := find_default_row(session, language):
        return row.model
    return next(iter(catalog.list_models_for_language(language)), None)


def store_default_model(workspace: Workspace, language: str, model_name: str | None) -> None:
    """Replace the promotions of `language` with `model_name`, or with the catalog's default if it is None."""
    with workspace.database.write() as session:
        session.execute(update(Promotion).where(Promotion.language == language).values(is_rolled_back=True))
        if model_name:
            session.add(Promotion(language=language, model=model_name, previous_model=NO_PREVIOUS_MODEL))


def require_model_metadata(model_directory: Path) -> ModelMetadata:
    """Read the metadata of a fine-tuned model, or raise EarmarkError if `model_directory` has none."""
    metadata = read_model_metadata(model_directory)
    if metadata is None:
        raise EarmarkError(
            f"{model_directory.name} is not a model that Earmark fine-tuned: it has no {METADATA_FILE_NAME}."
        )
    return metadata


def get_registered_name(workspace: Workspace, model_directory: Path) -> str:
    """Return the name that the model in `model_directory` has in the workspace, or would get there."""
    metadata = require_model_metadata(model_directory)
    for registered_directory in workspace.models_directory.glob("*"):
        if read_model_metadata(registered_directory) == metadata:
            return registered_directory.name
    return f"{model_directory.name}-{metadata.id[:NAME_SUFFIX_CHARACTERS]}"


def register_model(workspace: Workspace, model_directory: Path) -> str:
    """Copy a fine-tuned model into the workspace, so that it outlives the original, and return its name.

    Its language definitions are copied too, unless the workspace has its own.
    """
    target_directory = workspace.models_directory / get_registered_name(workspace, model_directory)
    if not target_directory.exists():
        # Loading rejects a model that was damaged in transfer.
        load_model(model_directory, device="cpu", catalog=workspace.catalog)
        with create_directory_atomically(target_directory) as staging_directory:
            shutil.copytree(model_directory, staging_directory, dirs_exist_ok=True)
    languages = require_model_metadata(target_directory).languages
    LanguageRegistry([target_directory]).copy_definitions(languages, workspace.directory)
    return target_directory.name
