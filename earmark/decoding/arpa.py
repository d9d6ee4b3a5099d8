"""Reading an n-gram model in the ARPA format of KenLM and SRILM."""

import gzip
import math
import re
import zlib
from array import array
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import webencodings

from earmark.decoding.ngram import (
    END_ID,
    SPECIAL_TOKENS,
    START_ID,
    UNKNOWN_ID,
    NgramTable,
    build_ngram_table,
    extend_hashes,
)
from earmark.errors import FormatError

ZERO_LOG10_PROB = -99  # the ARPA convention for a probability of zero
READ_CHUNK_BYTES = 1 << 20
HEADER_SEARCH_BYTES = 4096

_SECTION_PATTERN = re.compile(r"\\(\d+)-grams:")
_COUNT_PATTERN = re.compile(r"ngram\s+(\d+)\s*=\s*(\d+)")
_FIELD_PATTERN = re.compile(r"[^ \t]+")  # a token may contain other whitespace
# A carriage return at the end of a chunk is not split, because a line feed may follow it.
_LINE_END_PATTERN = re.compile(r"\r*\n|\r(?=[^\r\n])")


class _Section:
    """The n-grams of one length, in compact arrays because a file can have millions."""

    def __init__(self) -> None:
        self.token_ids = array("i")  # n values per n-gram
        self.log10_probs = array("f")
        self.log10_backoffs = array("f")


def read_arpa(path: Path, normalize_token: Callable[[str], str]) -> NgramTable:
    """Read the ARPA file at `path`, which may be gzipped (.gz), applying `normalize_token` to its tokens."""
    try:
        tokens, sections = _parse_sections(path, _iter_lines(path), normalize_token)
    except UnicodeDecodeError:
        raise FormatError(
            f"{path} is not UTF-8 text. KenLM binary files are not supported: give the ARPA file."
        ) from None
    except (OSError, EOFError, zlib.error) as error:
        raise FormatError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}.") from None
    _add_missing_special_tokens(sections[1])
    return _convert_sections(tokens, sections)


def is_arpa_file(path: Path) -> bool:
    """Return whether `path` is an ARPA file. Reading one as a corpus would train on its numbers."""
    with path.open("rb") as file:
        header = file.read(HEADER_SEARCH_BYTES).replace(b"\0", b"")  # UTF-16 has NUL bytes
    return _is_gzipped(path) or b"\\data\\" in header


def _is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _iter_lines(path: Path) -> Iterator[str]:
    with gzip.open(path) if _is_gzipped(path) else path.open("rb") as file:
        byte_chunks = iter(partial(file.read, READ_CHUNK_BYTES), b"")
        text_chunks, _ = webencodings.iter_decode(byte_chunks, "utf-8", "strict")
        partial_line = ""
        for text in text_chunks:
            *lines, partial_line = _LINE_END_PATTERN.split(partial_line + text)
            yield from lines
        yield partial_line


def _parse_sections(
    path: Path, lines: Iterable[str], normalize_token: Callable[[str], str]
) -> tuple[list[str], dict[int, _Section]]:
    """Return the normalized tokens in order of their IDs, and the sections by n-gram length."""
    ids_by_token = {token: token_id for token_id, token in enumerate(SPECIAL_TOKENS)}
    ids_by_raw_token: dict[str, int] = {}
    declared_counts: dict[int, int] = {}
    sections: dict[int, _Section] = {}
    order = 0
    for line_number, raw_line in enumerate(lines, 1):
        line = raw_line.strip(" \t\r")
        if not line:
            continue
        if line == "\\end\\":
            break
        if line[0] == "\\" and (match := _SECTION_PATTERN.fullmatch(line)):
            order = int(match[1])
            section = sections[order] = _Section()
        elif not order:
            if match := _COUNT_PATTERN.fullmatch(line):
                declared_counts[int(match[1])] = int(match[2])
        else:
            log10_prob, *fields = _FIELD_PATTERN.findall(line)
            try:
                if order == 1:
                    token = _normalize_unigram(fields[0], normalize_token)
                    ids_by_raw_token[fields[0]] = ids_by_token.setdefault(token, len(ids_by_token))
                (log10_backoff,) = fields[order:] or [0]
                section.log10_probs.append(float(log10_prob))
                section.log10_backoffs.append(float(log10_backoff))
                section.token_ids.extend([ids_by_raw_token[fields[index]] for index in range(order)])
            except (ValueError, LookupError):
                raise FormatError(
                    f"{path} line {line_number}: this is not a {order}-gram of the file's vocabulary."
                ) from None
    _validate_counts(path, declared_counts, sections)
    return list(ids_by_token), sections


def _normalize_unigram(raw_token: str, normalize_token: Callable[[str], str]) -> str:
    if raw_token.lower() in SPECIAL_TOKENS:
        return raw_token.lower()
    return normalize_token(raw_token) or raw_token


def _validate_counts(path: Path, declared_counts: dict[int, int], sections: dict[int, _Section]) -> None:
    if not declared_counts:
        raise FormatError(f"{path} is not an ARPA file: it has no \\data\\ section with counts.")
    for order, declared_count in declared_counts.items():
        actual_count = len(sections[order].log10_probs) if order in sections else 0
        if actual_count != declared_count:
            raise FormatError(
                f"{path} is truncated or damaged: it has {actual_count:,} of its {declared_count:,} "
                f"{order}-grams."
            )
    if 1 not in sections:
        raise FormatError(f"{path} is truncated or damaged: it has no \\1-grams: section.")


def _add_missing_special_tokens(unigrams: _Section) -> None:
    """Give the rarest word's probability to special tokens that are absent, or that have probability zero."""
    min_log10_prob = min((value for value in unigrams.log10_probs if value > ZERO_LOG10_PROB), default=0)
    usable_ids = {
        token_id
        for token_id, log10_prob in zip(unigrams.token_ids, unigrams.log10_probs, strict=True)
        if log10_prob > ZERO_LOG10_PROB or token_id == START_ID  # <s> is never predicted
    }
    for token_id in {UNKNOWN_ID, START_ID, END_ID} - usable_ids:
        unigrams.token_ids.append(token_id)
        unigrams.log10_probs.append(min_log10_prob)
        unigrams.log10_backoffs.append(0)


def _convert_sections(tokens: list[str], sections: dict[int, _Section]) -> NgramTable:
    hashes = []
    for order, section in sections.items():
        section_hashes = np.zeros(len(section.log10_probs), np.uint64)
        for token_ids in np.asarray(section.token_ids).reshape(-1, order).T:
            section_hashes = extend_hashes(section_hashes, token_ids)
        hashes.append(section_hashes)
    log_probs = [_to_natural_log(np.asarray(section.log10_probs)) for section in sections.values()]
    backoff_weights = [_to_natural_log(np.asarray(section.log10_backoffs)) for section in sections.values()]
    return build_ngram_table(max(sections), tokens, hashes, log_probs, backoff_weights)


def _to_natural_log(log10_values: np.ndarray) -> np.ndarray:
    return math.log(10) * log10_values.clip(min=ZERO_LOG10_PROB)
