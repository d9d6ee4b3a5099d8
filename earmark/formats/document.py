"""The input of the document writers: a transcript with its metadata, and the layout options."""

import unicodedata
from collections import Counter
from dataclasses import dataclass

import regex

from earmark.errors import FormatError
from earmark.languages.registry import Language
from earmark.transcript import Transcript

DEFAULT_LINE_LENGTH = 42
MIN_LINE_LENGTH = 16
MAX_LINE_LENGTH = 200

# XML 1.0 cannot represent these, even as character references.
_CONTROL_CHARACTER_PATTERN = regex.compile(r"[\p{Cc}\p{Cs}\ufffe\uffff]")


@dataclass(frozen=True)
class DocumentOptions:
    """The layout of a document. Each format ignores the options that do not apply to it."""

    has_timestamps: bool = False  # TXT and DOCX: at the start of each paragraph
    line_length: int = DEFAULT_LINE_LENGTH  # SRT and VTT: the maximum, in characters

    def __post_init__(self) -> None:
        if not MIN_LINE_LENGTH <= self.line_length <= MAX_LINE_LENGTH:
            raise FormatError(
                f"The line length must be from {MIN_LINE_LENGTH} to {MAX_LINE_LENGTH} characters, "
                f"not {self.line_length}."
            )


@dataclass(frozen=True)
class Document:
    """The transcript of the recording `file_name`, which `model_name` produced."""

    transcript: Transcript
    file_name: str
    model_name: str
    language: Language | None = None
    sample_count: int = 0  # of the recording; 0 if unknown

    def is_right_to_left(self, text: str) -> bool:
        """Return whether `text` is right-to-left: by the language if it has such letters, or by majority."""
        directions = Counter(map(unicodedata.bidirectional, text))
        right_to_left_count = directions["R"] + directions["AL"]
        if self.language and self.language.is_right_to_left:
            return right_to_left_count > 0
        return right_to_left_count > directions["L"]


def convert_to_single_line(text: str | None) -> str:
    """Replace each run of whitespace and control characters in `text` with one space."""
    return " ".join(_CONTROL_CHARACTER_PATTERN.sub(" ", text or "").split())
