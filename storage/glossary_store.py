"""Glossary files: one UTF-8 text file per language, with one term per line."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from earmark.decoding.hotwords import Glossary, normalize_term
from earmark.errors import EarmarkError
from earmark.languages.definitions import LanguageRegistry
from earmark.languages.registry import UNDETERMINED_LANGUAGE, Language, get_language
from earmark.settings import GLOSSARIES_DIRECTORY_NAME, DataDirectory
from earmark.utils.files import read_lines, write_atomically

if TYPE_CHECKING:
    from storage.replication.replicator import BucketReplicator

MAX_TERM_CHARACTERS = 80


class GlossaryStore:
    """The glossaries of `data_directory`. With a `replicator`, updates are also uploaded to its bucket."""

    def __init__(self, data_directory: DataDirectory, replicator: "BucketReplicator | None" = None) -> None:
        self._data_directory = data_directory
        self._replicator = replicator
        self._languages = LanguageRegistry([data_directory.root])

    def list_terms(self, language: str) -> list[str]:
        """Return the terms for `language`, as they were typed."""
        path = self._get_path(language)
        if not path.exists():
            return []
        return list(_read_glossary(path, self._languages.load_language_or_default(language)).terms.values())

    def update_terms(self, language: str, add: Iterable[str] = (), remove: Iterable[str] = ()) -> list[str]:
        """Add and remove terms for `language`, and return the resulting list.

        An added term replaces an existing one that differs only in case or sentence punctuation.
        """
        rules = self._languages.load_language(language)
        added_terms = _normalize_whitespace(add)
        for term in added_terms:
            if len(term) > MAX_TERM_CHARACTERS or not rules.normalize_for_scoring(term):
                raise EarmarkError(
                    f"“{term[:MAX_TERM_CHARACTERS]}” is not a name or term "
                    f"of up to {MAX_TERM_CHARACTERS} characters."
                )
        path = self._get_path(language)
        self._data_directory.create_root()
        path.parent.mkdir(exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            terms = Glossary(self.list_terms(language) + added_terms, rules).terms
            for term in remove:
                terms.pop(normalize_term(term, rules), None)
            write_atomically(path, "".join(f"{term}\n" for term in terms.values()))
        if self._replicator is not None:
            self._replicator.upload_auxiliary_files(GLOSSARIES_DIRECTORY_NAME)
            self._replicator.verify_generation()
        return list(terms.values())

    def load_glossary(self, language: str | None, model_languages: Sequence[str] = ()) -> Glossary | None:
        """Return the glossary for `language`, or None if it has none.

        If `language` is unknown and `model_languages` has exactly one item, that language is used.
        """
        if language in (None, UNDETERMINED_LANGUAGE) and len(model_languages) == 1:
            language = model_languages[0]
        if not language:
            return None
        path = self._get_path(language)
        if not path.exists():
            return None
        file_status = path.stat()
        rules = self._languages.load_language_or_default(language)
        return _read_cached_glossary(path, rules, (file_status.st_mtime_ns, file_status.st_size))

    def _get_path(self, language: str) -> Path:
        return self._data_directory.glossaries_directory / f"{get_language(language).code}.txt"


def _read_glossary(path: Path, language: Language) -> Glossary:
    return Glossary(_normalize_whitespace(read_lines(path)), language)


@lru_cache(maxsize=8)
def _read_cached_glossary(path: Path, language: Language, _file_version: tuple[int, int]) -> Glossary:
    """Cache `_read_glossary`. `_file_version` is part of the key only, so that an edit invalidates it."""
    return _read_glossary(path, language)


def _normalize_whitespace(lines: Iterable[str]) -> list[str]:
    """Collapse whitespace, remove byte order marks and drop empty lines."""
    terms = (" ".join(line.replace("\ufeff", "").split()) for line in lines)
    return [term for term in terms if term]
