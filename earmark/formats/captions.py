"""Reading subtitles as captioning tools write them, and plain text transcripts."""

import html
import re
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from earmark.errors import FormatError
from earmark.formats.columns import parse_seconds, validate_text
from earmark.formats.context import (
    MAX_SCRIPT_CHARACTERS,
    MAX_TEXT_CHARACTERS,
    MAX_TRANSCRIPT_BYTES,
    ReadContext,
    format_names,
    read_limited_text,
    shorten_value,
)
from earmark.formats.manifest import ManifestEntry, ReadResult, compute_duration
from earmark.formats.table_reader import read_table_entries
from earmark.formats.tabular import NotAManifestError

MAX_GAP_SECONDS = 0.5  # between cues that continue one another
MAX_TRANSITION_SECONDS = 0.1  # of the cue that rolling captions insert when they scroll
MAX_TRIMMED_OVERLAP_SECONDS = 0.5
MIN_LABELED_FRACTION = 0.6  # of cues that must start with "Name:" for it to be a speaker

# pysubs2 is not used for parsing, because it reports no line numbers, silently skips a cue with an invalid
# timestamp, and appends VTT cue identifiers and notes to the preceding text.
_TIMESTAMP = r"((?:\d{1,3}:)?[0-5]?\d:[0-5]?\d(?:[.,]\d{1,9})?)"
_TIMING_PATTERN = re.compile(rf"\s*{_TIMESTAMP}\s*-->\s*{_TIMESTAMP}(?:\s.*)?")
_LOOSE_TIMING_PATTERN = re.compile(r"\s*\d+:\d\S{0,30}\s*[-–—]+>")  # also matches malformed timing lines
_MARKUP_PATTERN = re.compile(
    r"(?i)<rt>[^<>]*</rt>|</?(?:[biucvs]|em|strong|span|font|lang|ruby|rt)(?:[ .][^<>]*)?>|<[\d:.]+>"
    r"|\{\\[^{}]*\}|\{/?[biu]\}"
)
_LINE_BREAK_PATTERN = re.compile(r"(?i:<br ?/?>)|\\N")
_ENTITY_PATTERN = re.compile(r"&#?\w{1,10};")
_DECORATION_PATTERN = re.compile("[\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff♪♫♬]")
_TURN_MARKER_PATTERN = re.compile(r"^(?:>>+\s*|[-–—](?:\s+|(?=[^\W\d]|[\[(])))")
_HIGHLIGHT_PATTERN = re.compile(r"(?i)<(?:[ub]|c\.[^<>]*|font [^<>]*)>")
_VOICE_TAG_PATTERN = re.compile(r"<v(?:\.[\w.-]+)? ([^<>]+)>")
_LABEL_PATTERN = re.compile(
    r"\[(?P<bracketed>[^\[\]]{1,60})\]:\s*|(?P<bare>[^\W\d][^:!?\"“«]{0,59}):(?:\s+|$)"
)
_NUMBERED_LABEL_PATTERN = re.compile(r"(?i)[\[(]?(speaker[ _]?(?:\d+|[a-z]\b))(?:[\])]:?|:)\s*")
_SOUND_CUE_PATTERN = re.compile(r"(?:\s*(?:\[[^\[\]]*\]|\([^()]*\)|\*[^*]+\*))*")
_AUDACITY_LABEL_PATTERN = re.compile(r"(\d+[.,]\d+)\t(\d+[.,]\d+)(?:\t(.*))?")


@dataclass(frozen=True)
class _Cue:
    line_number: int
    start_seconds: float
    end_seconds: float
    lines: tuple[str, ...]  # without markup
    speaker: str | None = None
    highlight_index: int | None = None  # the position of the first highlighting tag

    @property
    def text(self) -> str:
        return " ".join(self.lines)


def read_subtitles(path: Path, audio_path: Path, context: ReadContext) -> ReadResult:
    """Read the SRT or VTT file at `path` as entries for `audio_path`, with each spoken line once."""
    result = ReadResult()
    cues = sorted(_parse_cues(path, result), key=lambda cue: cue.start_seconds)
    cues = _merge_highlighted_cues(cues)
    cues = _merge_growing_cues(_remove_rolled_lines(cues))
    speech_cues = []
    sound_line_numbers = []
    for cue in _extract_speakers(cues):
        if _SOUND_CUE_PATTERN.fullmatch(cue.text):
            sound_line_numbers.append(cue.line_number)
        else:
            speech_cues.append(cue)
    if sound_line_numbers:
        result.warnings.append(
            f"{path}: {len(sound_line_numbers)} cue(s) that only describe a sound were skipped "
            f"(line {format_names(sound_line_numbers, 10)})."
        )
    _append_entries(_resolve_overlaps(speech_cues, path, result), path, audio_path, result)
    if not result.entries and not result.errors:
        result.errors.append(f"{path} contains no speech: all of its cues are empty or describe sounds.")
    return result


def read_plain_transcript(path: Path, audio_path: Path, context: ReadContext) -> ReadResult:
    """Read the text file at `path` as the transcript of all of `audio_path`, unless it has times."""
    text = read_limited_text(path, MAX_TRANSCRIPT_BYTES)
    lines = text.split("\n")
    if any(_TIMING_PATTERN.fullmatch(line) for line in lines):
        return read_subtitles(path, audio_path, context)
    result = ReadResult()
    if _AUDACITY_LABEL_PATTERN.fullmatch(lines[0]):
        _append_entries(_parse_audacity_labels(lines, path, result), path, audio_path, result)
        return result
    if "\t" in text:  # Excel's Unicode text
        try:
            return read_table_entries(path, context)
        except NotAManifestError:
            pass
    return build_untimed_result(text, path, audio_path)


def build_untimed_result(script: str, path: Path, audio_path: Path) -> ReadResult:
    """Return one entry for all of `audio_path`, with the untimed `script` that was read from `path`."""
    if len(script) > MAX_SCRIPT_CHARACTERS:
        raise FormatError(
            f"{path}: its text has {len(script):,} characters; the limit is {MAX_SCRIPT_CHARACTERS:,}."
        )
    if text := " ".join(script.split()):
        return ReadResult([ManifestEntry(audio_path, str(path), text, script=script)])
    return ReadResult(
        [ManifestEntry(audio_path, str(path))],
        warnings=[f"{path} is empty, so {audio_path.name} has no text."],
    )


def _append_entries(cues: list[_Cue], path: Path, audio_path: Path, result: ReadResult) -> None:
    for cue in cues:
        source_location = f"{path} line {cue.line_number}"
        try:
            entry = ManifestEntry(
                audio_path,
                source_location,
                validate_text(cue.text),
                offset_seconds=cue.start_seconds,
                duration_seconds=compute_duration(cue.start_seconds, cue.end_seconds),
                speaker=cue.speaker,
            )
        except FormatError as error:
            result.errors.append(f"{source_location}: {error}.")
        else:
            result.entries.append(entry)


def _parse_audacity_labels(lines: list[str], path: Path, result: ReadResult) -> list[_Cue]:
    cues = []
    for line_number, line in enumerate(lines, 1):
        if not line.strip() or line.startswith("\\\t"):  # a label's frequency range
            continue
        try:
            label = _AUDACITY_LABEL_PATTERN.fullmatch(line)
            if label is None or not (label[3] or "").strip():
                raise FormatError("it is not a start, an end and text, separated by tabs")
            cues.append(
                _Cue(
                    line_number,
                    parse_seconds(label[1], "start"),
                    parse_seconds(label[2], "end"),
                    (label[3].strip(),),
                )
            )
        except FormatError as error:
            result.errors.append(f"{path} line {line_number}: {error}.")
    return cues


def _parse_cues(path: Path, result: ReadResult) -> list[_Cue]:
    lines = read_limited_text(path, MAX_TRANSCRIPT_BYTES).split("\n")
    lines.append("")  # terminates the last cue, so that a number on its last line is read as text
    timing_indices = [index for index, line in enumerate(lines) if _LOOSE_TIMING_PATTERN.match(line)]
    if not timing_indices:
        raise FormatError(f"{path} contains no subtitles: no line looks like 00:00:01,000 --> 00:00:02,000.")
    is_vtt = path.suffix.lower() == ".vtt" or lines[0].startswith("WEBVTT")
    cues = []
    for index, next_index in pairwise([*timing_indices, len(lines)]):
        source_location = f"{path} line {index + 1}"
        timing = _TIMING_PATTERN.fullmatch(lines[index])
        times = [parse_seconds(time, "time") for time in timing.groups()] if timing else [0, 0]
        payload = _extract_payload(lines[index + 1 : next_index], is_vtt)
        if times[0] >= times[1]:
            timing_text = shorten_value(lines[index].strip())
            result.errors.append(
                f"{source_location}: {timing_text!r} is not a start time and a later end time."
            )
        elif len(payload) > MAX_TEXT_CHARACTERS:
            result.errors.append(
                f"{source_location}: its text exceeds the limit of {MAX_TEXT_CHARACTERS:,} characters."
            )
        elif payload.strip():
            speakers = set(_VOICE_TAG_PATTERN.findall(payload))
            speaker = html.unescape(speakers.pop()).strip() if len(speakers) == 1 else None
            highlight = _HIGHLIGHT_PATTERN.search(payload)
            cues.append(
                _Cue(
                    index + 1,
                    times[0],
                    times[1],
                    _remove_markup(payload),
                    speaker,
                    highlight.start() if highlight else None,
                )
            )
    return cues


def _extract_payload(lines: list[str], is_vtt: bool) -> str:
    """Join the `lines` between two timing lines, without the notes, identifier or number of the next cue."""
    if not is_vtt:
        return "\n".join(lines[:-1] if lines and lines[-1].strip().isdigit() else lines)
    # YouTube starts a cue with a line of one space, which does not end it.
    if len(lines) > 2 and lines[0].isspace():
        lines = lines[1:]
    stripped_lines = [line.strip() for line in lines]
    return "\n".join(stripped_lines[: stripped_lines.index("")] if "" in stripped_lines else stripped_lines)


def _remove_markup(payload: str) -> tuple[str, ...]:
    text = _MARKUP_PATTERN.sub("", _LINE_BREAK_PATTERN.sub("\n", payload))
    text = _DECORATION_PATTERN.sub("", _ENTITY_PATTERN.sub(lambda entity: html.unescape(entity[0]), text))
    lines = (_TURN_MARKER_PATTERN.sub("", " ".join(line.split())) for line in text.split("\n"))
    return tuple(line for line in lines if line)


def _is_continuation(previous: _Cue, cue: _Cue) -> bool:
    return cue.start_seconds - previous.end_seconds <= MAX_GAP_SECONDS and cue.speaker == previous.speaker


def _merge_highlighted_cues(cues: list[_Cue]) -> list[_Cue]:
    """Merge the copies of a cue that each highlight a later word. A repeated sentence stays separate."""
    merged_cues: list[_Cue] = []
    for cue in cues:
        if merged_cues and cue.text == merged_cues[-1].text and cue.speaker == merged_cues[-1].speaker:
            previous = merged_cues[-1]
            if cue.highlight_index is None:  # Whisper shows the plain sentence between two words
                is_copy = previous.highlight_index is not None and _is_continuation(previous, cue)
            elif previous.highlight_index is None:
                is_copy = _is_continuation(previous, cue)
            else:
                is_copy = cue.highlight_index > previous.highlight_index
            if is_copy:
                highlight_index = (
                    previous.highlight_index if cue.highlight_index is None else cue.highlight_index
                )
                merged_cues[-1] = replace(
                    previous, end_seconds=cue.end_seconds, highlight_index=highlight_index
                )
                continue
        merged_cues.append(cue)
    return merged_cues


def _count_rolled_lines(previous: _Cue, cue: _Cue) -> int:
    """Count the first lines of `cue` that repeat the last lines of `previous`."""
    if not _is_continuation(previous, cue):
        return 0
    is_transition = cue.end_seconds - cue.start_seconds <= MAX_TRANSITION_SECONDS
    # Unless the cue only scrolls, its last line is new even if the speaker repeats a phrase.
    max_count = (
        len(cue.lines) if is_transition or len(cue.lines) < len(previous.lines) else len(cue.lines) - 1
    )
    counts = range(min(max_count, len(previous.lines), 4), 0, -1)  # roll-up captions have at most four rows
    return next((count for count in counts if previous.lines[-count:] == cue.lines[:count]), 0)


def _remove_rolled_lines(cues: list[_Cue]) -> list[_Cue]:
    """Keep only the new lines of each cue, if the file has rolling captions."""
    rolled_counts = [_count_rolled_lines(previous, cue) for previous, cue in pairwise(cues)]
    if not cues or 3 * sum(map(bool, rolled_counts)) <= len(rolled_counts):
        return cues
    return [
        replace(cue, lines=cue.lines[count:])
        for cue, count in zip(cues, [0, *rolled_counts], strict=True)
        if not count or count < len(cue.lines)
    ]


def _merge_growing_cues(cues: list[_Cue]) -> list[_Cue]:
    """Merge each run of cues that append words to their predecessor, if most cues of the file do."""
    is_growing = [
        _is_continuation(previous, cue) and cue.text.startswith(previous.text + " ")
        for previous, cue in pairwise(cues)
    ]
    if sum(is_growing) < max(2, len(is_growing) / 2):
        return cues
    merged_cues = cues[:1]
    for cue, is_extension in zip(cues[1:], is_growing, strict=True):
        if is_extension:
            merged_cues[-1] = replace(merged_cues[-1], end_seconds=cue.end_seconds, lines=cue.lines)
        else:
            merged_cues.append(cue)
    return merged_cues


def split_speaker_label(line: str, allow_names: bool) -> tuple[str | None, str]:
    """Return the speaker that starts `line`, if any, and the remaining text."""
    if label := _NUMBERED_LABEL_PATTERN.match(line):
        return label[1], line[label.end() :]
    label = _LABEL_PATTERN.match(line)
    if label and (
        label["bracketed"] or (len(label["bare"].split()) <= 5 and (allow_names or label["bare"].isupper()))
    ):
        return (label["bracketed"] or label["bare"]).strip(), line[label.end() :]
    return None, line


def _extract_speakers(cues: list[_Cue]) -> list[_Cue]:
    """Move speaker labels from the text to `speaker`. A colon in only a few cues is punctuation."""
    labels = [split_speaker_label(cue.lines[0], allow_names=True)[0] for cue in cues if cue.lines]
    names = [label for label in labels if label]
    capitalized_count = sum(not any(word[0].islower() for word in name.split()) for name in names)
    allow_names = (
        capitalized_count >= max(2, MIN_LABELED_FRACTION * len(labels)) or len(names) == len(labels) > 2
    )
    known_names = set(names) if allow_names else set()
    labeled_cues = []
    for cue in cues:
        speakers = {cue.speaker} if cue.speaker else set()
        lines = []
        for line in cue.lines:
            is_known_name = line.partition(":")[0].strip() in known_names
            speaker, text = (None, line) if cue.speaker else split_speaker_label(line, is_known_name)
            if speaker:
                speakers.add(speaker)
            if text:
                lines.append(text)
        labeled_cues.append(
            replace(cue, lines=tuple(lines), speaker=speakers.pop() if len(speakers) == 1 else None)
        )
    return labeled_cues


def _resolve_overlaps(cues: list[_Cue], path: Path, result: ReadResult) -> list[_Cue]:
    """Trim a cue that lingers into the next one, and merge simultaneous cues, so each clip has its text."""
    overlap_count = sum(cue.start_seconds < previous.end_seconds for previous, cue in pairwise(cues))
    # Automatic captions keep every line on screen while the next one is spoken.
    is_lingering_style = overlap_count >= max(2, len(cues) / 2)
    groups: list[list[_Cue]] = []
    end_times: list[float] = []
    for cue in cues:
        if groups and cue.start_seconds < end_times[-1]:
            previous = groups[-1][-1]
            is_lingering = is_lingering_style and cue.speaker == previous.speaker
            is_short_overlap = end_times[-1] - cue.start_seconds <= MAX_TRIMMED_OVERLAP_SECONDS
            is_sequential = cue.start_seconds > previous.start_seconds and cue.end_seconds >= end_times[-1]
            if not (is_sequential and (is_lingering or is_short_overlap)):
                if (cue.start_seconds, cue.text) != (
                    previous.start_seconds,
                    previous.text,
                ):  # not a duplicate
                    groups[-1].append(cue)
                end_times[-1] = max(end_times[-1], cue.end_seconds)
                continue
            end_times[-1] = cue.start_seconds
        groups.append([cue])
        end_times.append(cue.end_seconds)
    if merged_line_numbers := [group[0].line_number for group in groups if len(group) > 1]:
        result.warnings.append(
            f"{path}: overlapping cues were merged into one segment "
            f"(line {format_names(merged_line_numbers, 10)})."
        )
    return [
        replace(
            group[0],
            end_seconds=end_seconds,
            lines=tuple(cue.text for cue in group),
            speaker=group[0].speaker if len({cue.speaker for cue in group}) == 1 else None,
        )
        for group, end_seconds in zip(groups, end_times, strict=True)
    ]
