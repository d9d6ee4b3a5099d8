"""SQLAlchemy column types that convert between stored values and typed Python values."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, override

from sqlalchemy import JSON, Dialect, String, TypeDecorator

from earmark.transcript import Word

CONFIDENCE_DECIMALS = 4


@dataclass(frozen=True)
class ProcessIdentity:
    """An operating system process. Process IDs are reused, so the start time is part of its identity."""

    pid: int
    start_time: float  # Unix time


class StrEnumType(TypeDecorator[StrEnum]):
    """Stores the value of a member of `enum_class` in a plain text column."""

    impl = String
    cache_ok = True

    def __init__(self, enum_class: type[StrEnum]) -> None:
        super().__init__()
        self.enum_class = enum_class

    @override
    def process_result_value(self, value: str | None, dialect: Dialect) -> StrEnum | None:
        return None if value is None else self.enum_class(value)


class WordListType(TypeDecorator[list[Word]]):
    """Stores words as a JSON array of `[text, start, end, confidence]` arrays."""

    impl = JSON
    cache_ok = True

    @override
    def process_bind_param(self, value: list[Word] | None, dialect: Dialect) -> list[Any]:
        return [
            [word.text, word.start, word.end, round(word.confidence, CONFIDENCE_DECIMALS)]
            for word in value or []
        ]

    @override
    def process_result_value(self, value: list[Any] | None, dialect: Dialect) -> list[Word]:
        return [Word(text, start, end, confidence) for text, start, end, confidence in value or []]


class ProcessIdentityType(TypeDecorator[ProcessIdentity]):
    """Stores a process as the JSON array `[pid, start_time]`, and None as `[]`."""

    impl = JSON
    cache_ok = True

    @override
    def process_bind_param(self, value: ProcessIdentity | None, dialect: Dialect) -> list[float]:
        return [] if value is None else [value.pid, value.start_time]

    @override
    def process_result_value(self, value: list[Any] | None, dialect: Dialect) -> ProcessIdentity | None:
        return ProcessIdentity(*value) if value else None
