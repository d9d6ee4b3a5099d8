"""Unique names, and file names that are derived from users' text."""

import unicodedata
from collections import Counter

import regex
from pathvalidate import sanitize_filename

MAX_STEM_BYTES = 200  # most file systems allow 255, which must also hold a counter and the extensions
DEFAULT_STEM = "recording"

# Not "v1.2" or "Dr.Lee".
_EXTENSION_PATTERN = regex.compile(r"(?<=.)\.(?:[a-z][a-z0-9]{1,3}|[A-Z][A-Z0-9]{1,3}|3gp)$")
# Direction overrides can disguise an extension.
_DIRECTION_CONTROL_PATTERN = regex.compile(r"\p{Bidi_Control}")


class UniqueNames:
    """A set of names that differ even on a file system that ignores case and Unicode normalization."""

    def __init__(self) -> None:
        self._used_keys: set[str] = set()
        self._attempt_counts: Counter[str] = Counter()  # so that many equal names take linear time

    def reserve_name(self, name: str) -> str:
        """Add and return `name`, or else the first unused of "name (2)", "name (3)" and so on."""
        while True:
            self._attempt_counts[name] += 1
            number = self._attempt_counts[name]
            candidate = name if number == 1 else f"{name} ({number})"
            key = unicodedata.normalize("NFC", candidate.upper().casefold())
            if key not in self._used_keys:
                self._used_keys.add(key)
                return candidate


def create_file_stem(display_name: str) -> str:
    """Convert `display_name` to a visible file name without an extension that is valid on every platform."""
    stem = _DIRECTION_CONTROL_PATTERN.sub("", _EXTENSION_PATTERN.sub("", display_name))
    stem = stem.encode(errors="replace")[:MAX_STEM_BYTES].decode(errors="ignore").strip(". ")
    return str(sanitize_filename(stem, replacement_text="_", platform="universal")) or DEFAULT_STEM
