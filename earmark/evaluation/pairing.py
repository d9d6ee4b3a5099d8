"""Pairing the lines of a reference file and a hypothesis file, by utterance ID or by line number."""

import re
from pathlib import Path
from typing import NamedTuple

from earmark.errors import EarmarkError
from earmark.languages.normalization import remove_format_characters
from earmark.utils.files import read_lines

MAX_LISTED_IDS = 3

_LEADING_ID_PATTERN = re.compile(r"(?P<id>\S+)(?P<text>.*)", re.DOTALL)  # Kaldi
_TRAILING_ID_PATTERN = re.compile(r"(?P<text>.*)\((?P<id>[^\s()]+)\)", re.DOTALL)  # sclite's trn format
_ID_PATTERN = re.compile(r"(?=.*[0-9_])[\w.:/@#+-]+")
_NUMBER_PATTERN = re.compile(r"(?:0|[1-9]\d*)(?:[.:/-]\d+)?(?:-?[^\W\d_]+)?[.:]?")  # 5, 1.5, 21st, 2026-yil


class PairedLines(NamedTuple):
    """Parallel references and hypotheses, and messages about how they were paired."""

    references: list[str]
    hypotheses: list[str]
    messages: list[str]


class _Utterance(NamedTuple):
    line_number: int
    id: str
    text: str


def read_paired_lines(
    reference_path: Path, hypothesis_path: Path, has_ids: bool | None = None
) -> PairedLines:
    """Pair the utterances of two files. If `has_ids` is None, it is inferred from their content."""
    reference_lines, hypothesis_lines = read_lines(reference_path), read_lines(hypothesis_path)
    references, hypotheses = _parse_utterances(reference_lines), _parse_utterances(hypothesis_lines)
    if has_ids is None:
        has_ids = _detect_ids(references, hypotheses)
    if has_ids:
        return _pair_by_id(
            _index_by_id(reference_path, references),
            _index_by_id(hypothesis_path, hypotheses),
            hypothesis_path,
        )

    # An empty line is an empty utterance, unless it is trailing.
    line_count = min(len(reference_lines), len(hypothesis_lines))
    if any(line.strip() for line in reference_lines[line_count:] + hypothesis_lines[line_count:]):
        raise EarmarkError(
            f"{reference_path} has {len(reference_lines)} lines and {hypothesis_path} has "
            f"{len(hypothesis_lines)}. The line counts must be equal. If lines start with IDs, pass --ids."
        )
    return PairedLines(reference_lines[:line_count], hypothesis_lines[:line_count], [])


def _parse_utterances(lines: list[str]) -> list[_Utterance]:
    """Split each non-blank line as if it had an ID."""
    numbered_lines = {
        number: line.strip() for number, line in enumerate(lines, 1) if remove_format_characters(line).strip()
    }
    trailing_matches = map(_TRAILING_ID_PATTERN.fullmatch, numbered_lines.values())
    has_trailing_ids = all(match and _ID_PATTERN.fullmatch(match["id"]) for match in trailing_matches)
    pattern = _TRAILING_ID_PATTERN if has_trailing_ids else _LEADING_ID_PATTERN
    return [
        _Utterance(number, remove_format_characters(match["id"]), match["text"])
        for number, line in numbered_lines.items()
        if (match := pattern.fullmatch(line))
    ]


def _detect_ids(references: list[_Utterance], hypotheses: list[_Utterance]) -> bool:
    reference_ids, hypothesis_ids = ({row.id for row in rows} for rows in (references, hypotheses))
    words = [word for row in references for word in row.text.split()]
    if not words or sum(bool(_ID_PATTERN.fullmatch(word)) for word in words) > len(words) / 2:
        return False  # most words look like IDs, as they do with tone digits
    if len(references) == 1 and reference_ids != hypothesis_ids:
        return False
    for rows in (references, hypotheses):
        distinct_ids = {row.id for row in rows if _ID_PATTERN.fullmatch(row.id)}
        if sum(not _NUMBER_PATTERN.fullmatch(token) for token in distinct_ids) > len(rows) / 2:
            return True
    # Sentences can start with numbers too, so these are IDs only if they match across the files.
    return (
        len(references) == len(reference_ids) > 1
        and len(hypothesis_ids) > len(reference_ids) / 2
        and hypothesis_ids <= reference_ids
        and all(_ID_PATTERN.fullmatch(token) for token in reference_ids)
    )


def _index_by_id(path: Path, utterances: list[_Utterance]) -> dict[str, _Utterance]:
    indexed: dict[str, _Utterance] = {}
    for utterance in utterances:
        if utterance.id in indexed:
            raise EarmarkError(
                f"{path} line {utterance.line_number}: the ID {utterance.id} is also on line "
                f"{indexed[utterance.id].line_number}. If the lines have no IDs, pass --no-ids."
            )
        indexed[utterance.id] = utterance
    return indexed


def _pair_by_id(
    references: dict[str, _Utterance], hypotheses: dict[str, _Utterance], hypothesis_path: Path
) -> PairedLines:
    for utterance in hypotheses.values():
        if utterance.id not in references:
            raise EarmarkError(
                f"{hypothesis_path} line {utterance.line_number}: no reference has the ID {utterance.id}. "
                "Both files must have the same IDs. If the lines have none, pass --no-ids."
            )
    messages = [f"Lines were paired by their IDs, such as {first_id}." for first_id in list(references)[:1]]
    if missing_ids := [utterance_id for utterance_id in references if utterance_id not in hypotheses]:
        messages.append(
            f"{hypothesis_path} lacks {len(missing_ids)} of {len(references)} IDs, such as "
            f"{', '.join(missing_ids[:MAX_LISTED_IDS])}. Their words count as deletions."
        )
    return PairedLines(
        [utterance.text for utterance in references.values()],
        [hypotheses[utterance_id].text if utterance_id in hypotheses else "" for utterance_id in references],
        messages,
    )
