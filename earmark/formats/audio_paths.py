"""Resolving the file names and utterance ids in a manifest to audio files."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from earmark.errors import FormatError
from earmark.utils.files import normalize_path

AUDIO_SUFFIX_PATTERN = re.compile(
    r"(?i)\.(wav|flac|mp[234]|m4[abv]|aac|og[agv]|opus|webm|wm[av]|amr|aiff?|sph|caf|mk[av]|mov|avi|3gp|flv|mpe?g)"
)
AUDIO_DIRECTORY_NAMES = ("clips", "audios", "audio", "wavs", "wav")
MAX_INDEX_DEPTH = 4  # directory levels below a manifest in which an id is looked up
MAX_NAME_CHARACTERS = 4096

_STRIPPED_ON_UPLOAD_PATTERN = re.compile('[<>:"|?*`$!{}]')


class AudioResolver:
    """Finds audio files, only under `allowed_root` if it is given. Each directory is indexed once."""

    def __init__(self, allowed_root: Path | None = None) -> None:
        self.allowed_root = allowed_root
        self._indexes: dict[tuple[Path, int], dict[str, list[Path]]] = {}

    def resolve_name(self, name: str, manifest_path: Path, extra_directories: Sequence[Path] = ()) -> Path:
        """Return the audio file that `manifest_path` calls `name`, which is a path or an utterance id."""
        if len(name) > MAX_NAME_CHARACTERS:
            raise FormatError(f"its audio file name has {len(name):,} characters")
        for path in self._iter_candidates(name, manifest_path, extra_directories):
            # os.path.isfile, unlike Path.is_file in Python 3.12, accepts a name that is too long.
            if self._is_allowed(path) and os.path.isfile(path):  # noqa: PTH113
                return path
        if not AUDIO_SUFFIX_PATTERN.fullmatch(Path(name).suffix):
            directory_name, _, stem = name.replace("\\", "/").rpartition("/")
            directory = normalize_path(manifest_path.parent / directory_name)
            paths = self.find_by_stem(stem, directory) or self.find_by_stem(stem, directory, MAX_INDEX_DEPTH)
            # train.tsv and test.tsv may use one id for audio/train/1.wav and audio/test/1.wav.
            paths = [path for path in paths if path.parent.name == manifest_path.stem] or paths
            if len(paths) > 1:
                raise FormatError(f"{name} matches several audio files, such as {paths[0]} and {paths[1]}")
            if paths:
                return paths[0]
        raise FormatError(f"its audio file {name} was not found")

    def find_by_stem(self, stem: str, directory: Path, max_depth: int = 0) -> list[Path]:
        """List the audio files named `stem` plus a suffix, up to `max_depth` levels below `directory`."""
        if not self._is_allowed(directory):
            return []
        if (directory, max_depth) not in self._indexes:
            self._indexes[directory, max_depth] = _index_audio_files(directory, max_depth)
        return self._indexes[directory, max_depth].get(unicodedata.normalize("NFC", stem), [])

    def _is_allowed(self, path: Path) -> bool:
        return self.allowed_root is None or path.is_relative_to(self.allowed_root)

    def _iter_candidates(
        self, name: str, manifest_path: Path, extra_directories: Sequence[Path]
    ) -> Iterator[Path]:
        # Windows writes backslashes, and macOS decomposes accented characters.
        posix_name = name.replace("\\", "/")
        names = list(
            dict.fromkeys([name, *(unicodedata.normalize(form, posix_name) for form in ("NFC", "NFD"))])
        )
        manifest_directory = manifest_path.parent
        subdirectory_names = ("", *AUDIO_DIRECTORY_NAMES, f"audio/{manifest_path.stem}", manifest_path.stem)
        for subdirectory_name in subdirectory_names:
            yield from (normalize_path(manifest_directory / subdirectory_name / variant) for variant in names)
        for directory in extra_directories:
            yield from (normalize_path(directory / variant) for variant in names)
        if self.allowed_root is None:
            # NeMo expands ~, and resolves a relative path against the working directory.
            yield from (normalize_path(Path(os.path.expanduser(variant))) for variant in names)  # noqa: PTH111
            return
        # An uploaded file has lost its directory and some characters of its name.
        for variant in names:
            base_name = _STRIPPED_ON_UPLOAD_PATTERN.sub("", variant.rpartition("/")[2])
            yield normalize_path(manifest_directory / base_name)
            yield normalize_path(manifest_directory / "clips" / base_name)


def is_hidden_name(name: str) -> bool:
    """Return whether `name` is a hidden file or directory, or macOS's metadata directory in an archive."""
    return name.startswith((".", "__MACOSX"))


def _index_audio_files(directory: Path, max_depth: int) -> dict[str, list[Path]]:
    paths_by_stem = defaultdict(list)
    for parent_name, directory_names, file_names in os.walk(directory):
        parent = Path(parent_name)
        if len(parent.parts) - len(directory.parts) >= max_depth:
            directory_names.clear()
        directory_names[:] = sorted(name for name in directory_names if not is_hidden_name(name))
        for path in (parent / name for name in sorted(file_names)):
            if AUDIO_SUFFIX_PATTERN.fullmatch(path.suffix):
                paths_by_stem[unicodedata.normalize("NFC", path.stem)].append(path)
    return paths_by_stem
