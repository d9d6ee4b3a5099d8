"""Languages that a team defines, each in a file languages/CODE.toml.

A data directory, an exported dataset and a model directory can each contain such files.
"""

import tomllib
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal

import regex
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError, field_validator

from earmark.errors import EarmarkError, FormatError
from earmark.languages.normalization import fold_spelling_variants
from earmark.languages.registry import LANGUAGES, Language, get_language
from earmark.settings import LANGUAGES_DIRECTORY_NAME
from earmark.utils.files import read_text, write_atomically

_RESERVED_CHARACTER_PATTERN = regex.compile(r"[\p{C}\[\]<>{}]")

_ShortText = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=80)]


class LanguageDefinition(BaseModel):
    """The content of a definition file. An omitted key keeps the built-in value for the file's code."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: _ShortText | None = None
    direction: Literal["ltr", "rtl"] | None = None
    word_spaces: bool | None = None
    keyboard: list[_ShortText] | None = None
    letters: list[_ShortText] = Field(default_factory=list)
    tags: list[_ShortText] = Field(default_factory=list)
    unintelligible_tags: list[_ShortText] = Field(default_factory=list)

    @field_validator("keyboard", "letters", mode="before")
    @classmethod
    def _split_characters(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        return value.split() if " " in value else regex.findall(r"\X", value)

    @field_validator("letters")
    @classmethod
    def _reject_reserved_characters(cls, letters: list[str]) -> list[str]:
        if match := _RESERVED_CHARACTER_PATTERN.search("".join(letters)):
            raise ValueError(f"{match[0]!r} is invisible or delimits tags, so it cannot be a letter")
        return letters


class LanguageRegistry:
    """The built-in languages, and those that `directories` define. The first definition of a code applies.

    Files are read at each lookup, so an edit needs no restart. An invalid file affects only its language.
    """

    def __init__(self, directories: Sequence[Path] = ()) -> None:
        """Use the `languages` subdirectory of each of `directories`, where there is one."""
        self._directories = [directory / LANGUAGES_DIRECTORY_NAME for directory in directories]

    def load_language(self, name: str | None) -> Language:
        """Look up `name` for scoring or training. An invalid definition raises FormatError."""
        language = get_language(name)
        path = self._find_definition(language.code)
        return _parse_definition(path, read_text(path)) if path else language

    def load_language_or_default(self, name: str | None) -> Language:
        """Look up `name` for display, review or search, ignoring an invalid definition."""
        try:
            return self.load_language(name)
        except FormatError:
            return get_language(name)

    def list_languages(self) -> dict[str, Language]:
        """Return the built-in and the defined languages by code, ignoring invalid definitions."""
        defined_codes = [path.stem for path in self._list_files() if _is_definition_name(path)]
        return {code: self.load_language_or_default(code) for code in [*LANGUAGES, *defined_codes]}

    def list_errors(self) -> list[str]:
        """Return a message with the file and the cause for each invalid definition."""
        errors = []
        for path in self._list_files():
            try:
                _parse_definition(path, read_text(path))
            except FormatError as error:
                errors.append(str(error))
        return errors

    def copy_definitions(self, codes: Iterable[str], target_directory: Path) -> None:
        """Copy the definition of each of `codes` to `target_directory`, unless that defines the code."""
        for code in codes:
            target_path = _get_definition_path(target_directory, get_language(code).code)
            if (path := self._find_definition(target_path.stem)) and not target_path.exists():
                target_path.parent.mkdir(exist_ok=True)
                write_atomically(target_path, path.read_bytes())

    def _find_definition(self, code: str) -> Path | None:
        paths = (directory / f"{code}.toml" for directory in self._directories)
        return next((path for path in paths if path.is_file()), None)

    def _list_files(self) -> list[Path]:
        paths = (path for directory in self._directories for path in sorted(directory.glob("[!.]*")))
        return [path for path in paths if path.is_file()]


def write_definitions(directory: Path, languages: Iterable[Language]) -> None:
    """Write the definition of each of `languages` that has one to the dataset or model `directory`."""
    for language in set(languages):
        if language.definition_text is not None:
            path = _get_definition_path(directory, language.code)
            path.parent.mkdir(exist_ok=True)
            write_atomically(path, language.definition_text)


def _get_definition_path(directory: Path, code: str) -> Path:
    return directory / LANGUAGES_DIRECTORY_NAME / f"{code}.toml"


def _is_definition_name(path: Path) -> bool:
    try:
        return path.name == f"{get_language(path.stem).code}.toml"
    except EarmarkError:
        return False


@lru_cache(100)
def _parse_definition(path: Path, text: str) -> Language:
    if not _is_definition_name(path):
        raise FormatError(
            f"{path} is not used. Name it CODE.toml, with the language's lowercase code of 2 or 3 letters "
            "(qaa to qtz if it has none)."
        )
    try:
        definition = LanguageDefinition.model_validate(tomllib.loads(text))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise FormatError(f"{path} is not valid TOML: {error}.") from None
    except ValidationError as error:
        first_error = error.errors()[0]
        cause = first_error["msg"].removeprefix("Value error, ")
        if first_error["type"] == "extra_forbidden":
            cause = f"unknown key; the keys are {', '.join(LanguageDefinition.model_fields)}"
        raise FormatError(f"{path} is invalid: {first_error['loc'][0]}: {cause}.") from None
    return replace(_apply_definition(get_language(path.stem), definition), definition_text=text)


def _apply_definition(language: Language, definition: LanguageDefinition) -> Language:
    if definition.direction is not None:
        language = replace(language, is_right_to_left=definition.direction == "rtl")
    if definition.word_spaces is not None:
        language = replace(language, has_word_spaces=definition.word_spaces)
    if definition.keyboard is not None:
        keys = (unicodedata.normalize("NFC", key) for key in definition.keyboard)
        language = replace(language, special_characters="".join(f"{key} " for key in keys))
    # Labels contain a letter as typed, and scores contain its folded form.
    typed_letters = " ".join(definition.letters)
    letters = set(language.extra_letters + typed_letters + fold_spelling_variants(typed_letters))
    return replace(
        language,
        name=definition.name or language.name,
        extra_letters="".join(sorted(letter for letter in letters if not letter.isspace())),
        event_tags=tuple(definition.tags),
        unintelligible_tags=tuple(definition.unintelligible_tags),
    )
