"""Resolution of a model name to its source and properties."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from earmark.checkpoints.catalog_file import CatalogEntry, CatalogFile, format_entry_error, read_catalog_file
from earmark.checkpoints.metadata import JOINS_SEGMENTS_SETTING, METADATA_FILE_NAME, read_model_metadata
from earmark.errors import ModelError
from earmark.settings import CATALOG_FILE_NAME, DataDirectory

logger = logging.getLogger(__name__)

PRODUCT_MODELS = ("uzbek-600m", "khmer", "sorani")
PRODUCT_LANGUAGES = ("uz", "km", "ckb")
# A model that lists more, such as Whisper, is a language's default only if no other model lists it.
MAX_SPECIALIZED_LANGUAGES = 20
BUNDLED_CATALOG_PATH = Path(__file__).with_name(CATALOG_FILE_NAME)

_HUB_ID_PATTERN = re.compile(
    r"(?P<source>\w[\w.-]*/\w[\w.-]*)(@(?P<revision>[^:]+))?(:(?P<file>.+))?", re.ASCII
)


@dataclass(frozen=True)
class ModelSpec:
    """The location and properties of one checkpoint."""

    name: str
    source: str  # a Hub ID or an absolute path
    file: str | None = None
    revision: str | None = None
    title: str | None = None
    languages: list[str] = field(default_factory=list)
    license: str = "license unknown"
    gated: bool = False
    whisper_token: str | None = None
    joins_segments: bool | None = None  # into Whisper's window; None leaves it to `apply_window_decision`
    alternative: str | None = None  # an open model to suggest when this one is unavailable
    family: str | None = None  # used only until the checkpoint is downloaded and can be inspected
    adapter: str | None = None  # a fixed MMS adapter; None selects one by language
    base_only: bool = False  # an encoder with no CTC head, which cannot transcribe until it is fine-tuned
    default_for: list[str] = field(default_factory=list)  # languages in which it precedes the other entries
    size_mb: float | None = None  # of the download; shown until the Hub gives the exact size
    published_accuracy: str | None = None  # from the model card, not measured by Earmark

    @property
    def is_local(self) -> bool:
        """Whether `source` is a path rather than a Hub ID."""
        return Path(self.source).is_absolute()

    @property
    def url(self) -> str:
        """The address of the Hub repository."""
        return f"https://huggingface.co/{self.source}"


@dataclass
class _ModelListing:
    specs: dict[str, ModelSpec] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)  # by model name


class Catalog:
    """The bundled models, plus the catalog entries and registered models of one data directory.

    An invalid entry raises only when its name is resolved. `list_errors` reports all of them.
    """

    def __init__(self, data_directory: DataDirectory | None = None) -> None:
        """Create a catalog over `data_directory`, or over the bundled entries alone if it is None."""
        self._data_directory = data_directory
        self._parsed_files: dict[Path, tuple[tuple[int, int], CatalogFile]] = {}

    def list_catalog_models(self) -> dict[str, ModelSpec]:
        """Return the catalog entries that can transcribe, by name."""
        return {name: spec for name, spec in self.list_base_models().items() if not spec.base_only}

    def list_base_models(self) -> dict[str, ModelSpec]:
        """Return all catalog entries by name. A user's entry replaces a bundled one of the same name."""
        return self._read_catalog_models().specs

    def list_registered_models(self) -> dict[str, ModelSpec]:
        """Return the fine-tuned models in the data directory, by name."""
        return self._read_registered_models().specs

    def list_models_for_language(self, language: str) -> list[str]:
        """Return the names of the catalog entries that list `language`, the default first."""
        specs = [spec for spec in self.list_catalog_models().values() if language in spec.languages]
        # Reversed, so that a user's entry precedes a bundled one.
        declared_defaults = [spec for spec in reversed(specs) if language in spec.default_for]
        specs.sort(key=lambda spec: len(spec.languages) > MAX_SPECIALIZED_LANGUAGES)
        return list(dict.fromkeys(spec.name for spec in declared_defaults + specs))

    def list_models_by_main_language(self, language: str) -> list[str]:
        """Return the names of the entries that list `language`, starting with those that list it first."""
        specs = self.list_catalog_models()
        names = self.list_models_for_language(language)
        return sorted(names, key=lambda name: specs[name].languages[0] != language)

    def list_errors(self) -> list[str]:
        """Return a message with the file and the cause for each invalid entry or registered model."""
        return [
            *self._list_file_errors(),
            *self._read_catalog_models().errors.values(),
            *self._read_registered_models().errors.values(),
        ]

    def infer_language(self, model_names: Sequence[str]) -> str | None:
        """Return the language of the models `model_names`, if together they list exactly one."""
        languages = {language for name in model_names for language in self.resolve_model(name).languages}
        return languages.pop() if len(languages) == 1 else None

    def list_language_directories(self, model_names: Sequence[str]) -> list[Path]:
        """Return the directories that may define the languages of `model_names`, the data directory first."""
        directories = [self._data_directory.root] if self._data_directory else []
        for name in model_names:
            try:
                spec = self.resolve_model(name)
            except ModelError:  # reported when that model is loaded
                continue
            if spec.is_local:
                directories.append(Path(spec.source))
        return directories

    def resolve_model(self, name: str) -> ModelSpec:
        """Resolve `name`: a catalog name, a path, a registered model, or `owner/name[@revision][:file]`."""
        catalog_models = self._read_catalog_models()
        if spec := _find_listed_model(catalog_models, name):
            return spec
        path = Path(name).expanduser()
        if name and path.exists():
            return _create_local_spec(path.resolve())
        if spec := _find_listed_model(self._read_registered_models(), name):
            return spec
        hub_id = _HUB_ID_PATTERN.fullmatch(name)
        if not hub_id:
            message = f"{name} is not a catalog name, a Hub ID, or an existing file or directory."
            # The entry may be in the part of the file that could not be parsed.
            raise ModelError(
                " ".join([message, *self._list_file_errors()]), cli_hint="`earmark models` lists the names."
            )
        requested = {key: value for key, value in hub_id.groupdict().items() if value}
        for spec in catalog_models.specs.values():
            if all(getattr(spec, key) == value for key, value in requested.items()):
                return replace(spec, name=name, title=None)
        return ModelSpec(name, hub_id["source"], hub_id["file"], hub_id["revision"])

    def _list_file_errors(self) -> list[str]:
        return [error for catalog_file in self._read_files() for error in catalog_file.file_errors]

    def _read_catalog_models(self) -> _ModelListing:
        listing = _ModelListing()
        for catalog_file in self._read_files():
            listing.errors |= catalog_file.entry_errors
            for name, entry in catalog_file.entries.items():
                try:
                    listing.specs[name] = _create_catalog_spec(name, entry, catalog_file.path.parent)
                except (ModelError, OSError) as error:
                    listing.errors[name] = format_entry_error(catalog_file.path, name, str(error))
        return listing

    def _read_registered_models(self) -> _ModelListing:
        listing = _ModelListing()
        if self._data_directory is None:
            return listing
        for metadata_path in sorted(self._data_directory.models_directory.glob(f"*/{METADATA_FILE_NAME}")):
            directory = metadata_path.parent
            try:
                listing.specs[directory.name] = replace(_create_local_spec(directory), name=directory.name)
            except ModelError as error:
                listing.errors[directory.name] = str(error)
        return listing

    def _read_files(self) -> list[CatalogFile]:
        paths = [BUNDLED_CATALOG_PATH]
        if self._data_directory and self._data_directory.catalog_path.exists():
            paths.append(self._data_directory.catalog_path)
        return [self._read_file_if_changed(path) for path in paths]

    def _read_file_if_changed(self, path: Path) -> CatalogFile:
        status = path.stat()
        version = (status.st_mtime_ns, status.st_size)
        cached = self._parsed_files.get(path)
        if cached and cached[0] == version:
            return cached[1]
        catalog_file = read_catalog_file(path)
        for error in [*catalog_file.file_errors, *catalog_file.entry_errors.values()]:
            logger.warning("%s", error)
        self._parsed_files[path] = (version, catalog_file)
        return catalog_file


def get_checkpoint_id(spec: ModelSpec) -> str:
    """Return an ID that is the same for every name of a checkpoint, and for a moved fine-tuned model."""
    if spec.is_local and (metadata := read_model_metadata(Path(spec.source))):
        return metadata.id
    return " ".join(part for part in (spec.source, spec.revision, spec.file) if part)


def apply_model_metadata(spec: ModelSpec, directory: Path) -> ModelSpec:
    """Return `spec` with the languages and license of the fine-tuned model in `directory`, if it is one."""
    metadata = read_model_metadata(directory)
    if metadata is None:
        return spec
    return replace(spec, languages=metadata.languages, license=metadata.license)


def apply_window_decision(spec: ModelSpec, directory: Path) -> ModelSpec:
    """Return `spec` with `joins_segments` set for the checkpoint in `directory`, unless the catalog sets it.

    OpenAI trained on whole windows, and an Earmark run records what it measured on dev. Any other
    fine-tune may have seen only single sentences, so its segments stay separate.
    """
    if spec.joins_segments is not None:
        return spec
    metadata = read_model_metadata(directory)
    is_recorded = bool(metadata and metadata.training_settings.get(JOINS_SEGMENTS_SETTING))
    return replace(spec, joins_segments=is_recorded or spec.source.startswith("openai/whisper-"))


def _find_listed_model(listing: _ModelListing, name: str) -> ModelSpec | None:
    # Errors come first: a bundled model must not be substituted for an invalid entry that overrides it.
    if name in listing.errors:
        raise ModelError(listing.errors[name])
    return listing.specs.get(name)


def _create_catalog_spec(name: str, entry: CatalogEntry, catalog_directory: Path) -> ModelSpec:
    """Return the spec of `entry`. Its keys take precedence over the metadata of a local model."""
    path = catalog_directory / Path(entry.source).expanduser()
    defaults = _create_local_spec(path.resolve()) if path.exists() else ModelSpec(name, entry.source)
    return replace(defaults, name=name, **entry.model_dump(exclude={"source"}, exclude_unset=True))


def _create_local_spec(path: Path) -> ModelSpec:
    spec = ModelSpec(name=str(path), source=str(path), title=path.name)
    return apply_model_metadata(spec, path)
