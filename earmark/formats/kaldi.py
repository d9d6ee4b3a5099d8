"""Reading Kaldi data directories. A command in wav.scp is never run."""

import re
from pathlib import Path
from typing import NamedTuple

from earmark.errors import FormatError
from earmark.formats.columns import parse_seconds, validate_text
from earmark.formats.context import (
    MAX_MANIFEST_BYTES,
    ReadContext,
    format_names,
    read_limited_text,
    shorten_value,
)
from earmark.formats.manifest import ManifestEntry, ReadResult, compute_duration
from earmark.formats.tabular import NotAManifestError

RECORDING_LIST_NAME = "wav.scp"
# The files that are read together with wav.scp, and those derived from them.
KALDI_FILE_PATTERN = re.compile(r"text|segments|frame_shift|stm|glm|(?:utt|spk|reco)2\w+")

# These commands only decode or resample one whole file, so that file is read directly.
_SOX_OPTIONS = r"(?: -[trcbe] \S+)*"
_DECODING_COMMAND_PATTERN = re.compile(
    rf"(?:\S*/)?(?:flac(?: -[cds]+| --silent)+ (?P<flac>\S+)"
    rf"|sox{_SOX_OPTIONS} (?P<sox>\S+){_SOX_OPTIONS} -) ?\|"
)


class _Line(NamedTuple):
    source_location: str
    value: str


def read_kaldi_directory(path: Path, context: ReadContext) -> ReadResult:
    """Read the wav.scp at `path`, with the text, segments and utt2spk files beside it."""
    if path.name != RECORDING_LIST_NAME:
        raise NotAManifestError(
            path, f"is not {RECORDING_LIST_NAME}, the only Kaldi script file that is read"
        )
    result = ReadResult()
    recordings, segments, texts, speakers = (
        _read_mapping(path.with_name(name), result) for name in (path.name, "segments", "text", "utt2spk")
    )
    audio_paths = {}
    for recording_id, line in recordings.items():
        try:
            audio_paths[recording_id] = _resolve_recording(line.value, path, context)
        except FormatError as error:
            result.errors.append(f"{line.source_location}: {error}.")
    utterances = segments or recordings
    for utterance_id, line in utterances.items():
        try:
            recording_id, offset_seconds, duration_seconds = (
                _parse_segment(line.value) if segments else (utterance_id, None, None)
            )
            if recording_id not in recordings:
                raise FormatError(f"its recording {shorten_value(recording_id)} is not in {path.name}")
            text = validate_text(texts[utterance_id].value) if utterance_id in texts else None
        except FormatError as error:
            result.errors.append(f"{line.source_location}: {error}.")
            continue
        if recording_id in audio_paths:
            speaker = speakers[utterance_id].value if utterance_id in speakers else None
            if speaker == utterance_id:  # Kaldi's convention for an unknown speaker
                speaker = None
            result.entries.append(
                ManifestEntry(
                    audio_paths[recording_id],
                    line.source_location,
                    text,
                    offset_seconds,
                    duration_seconds,
                    id=utterance_id,
                    speaker=speaker,
                )
            )
    utterance_file_name = "segments" if segments else path.name
    result.errors += [
        f"{line.source_location}: its id {shorten_value(utterance_id)} is not in {utterance_file_name}."
        for utterance_id, line in texts.items()
        if utterance_id not in utterances
    ]
    if texts and (unlabeled_ids := [entry.id for entry in result.entries if entry.text is None]):
        result.warnings.append(f"{path.with_name('text')} has no line for {format_names(unlabeled_ids, 10)}.")
    if not recordings:
        result.errors.append(f"{path} is empty.")
    return result


def _read_mapping(path: Path, result: ReadResult) -> dict[str, _Line]:
    """Read lines of an id and a value, reporting each repeated id in `result`."""
    lines: dict[str, _Line] = {}
    if not path.is_file():
        return lines
    for line_number, line in enumerate(read_limited_text(path, MAX_MANIFEST_BYTES).split("\n"), 1):
        fields = line.split(maxsplit=1)
        if fields and fields[0] in lines:
            result.errors.append(f"{path} line {line_number}: its id {shorten_value(fields[0])} is repeated.")
        elif fields:
            lines[fields[0]] = _Line(f"{path} line {line_number}", "".join(fields[1:]).strip())
    return lines


def _resolve_recording(value: str, path: Path, context: ReadContext) -> Path:
    if value.endswith("|"):
        command = _DECODING_COMMAND_PATTERN.fullmatch(" ".join(value.split()))
        if command is None:
            raise FormatError(
                f"{shorten_value(value)!r} is a command, which is never run. "
                "Replace it with the path of an audio file"
            )
        value = (command["flac"] or command["sox"]).strip("\"'")
    elif re.search(r"\.ark:\d+$", value):
        raise FormatError("audio inside a Kaldi .ark archive is not supported")
    # Paths are relative to the recipe's directory, which usually contains data/train/wav.scp.
    return context.audio_resolver.resolve_name(value, path, path.parents[1:3])


def _parse_segment(value: str) -> tuple[str, float, float | None]:
    """Return the recording id, the offset and the duration in seconds. An end of -1 is the recording's."""
    fields = value.split()
    if len(fields) != 3:
        raise FormatError("it must have an utterance id, a recording id, a start and an end")
    recording_id, start, end = fields
    start_seconds = parse_seconds(start, "start")
    if re.fullmatch(r"-1(\.0*)?", end):
        return recording_id, start_seconds, None
    return recording_id, start_seconds, compute_duration(start_seconds, parse_seconds(end, "end"))
