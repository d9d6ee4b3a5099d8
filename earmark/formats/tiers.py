"""Reading ELAN and Praat TextGrid files, and selecting the tiers that contain the transcription."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote
from xml.etree.ElementTree import Element, ParseError

from earmark.errors import FormatError, summarize_error
from earmark.formats.columns import parse_seconds, validate_text
from earmark.formats.context import (
    MAX_TRANSCRIPT_BYTES,
    PREVIEW_ROW_COUNT,
    ReadContext,
    SourcePreview,
    format_names,
    read_limited_text,
    shorten_value,
)
from earmark.formats.manifest import ManifestEntry, ReadResult, compute_duration

MAX_TIER_COUNT = 500
MAX_REFERENCE_DEPTH = 20
MIN_PARALLEL_FRACTION = 0.6  # of their time that two tiers share if they annotate the same speech

# These match whole words of a tier's name or type. ft, ge, mb and ps are Toolbox markers; gls is FLEx's.
_OTHER_CONTENT_PATTERN = re.compile(
    r"\b(transl\w*|tradu\w*|übersetzung|перевод|tarjima\w*|free|ft[a-z]?|gloss\w*|gls|ge|lit|mb|morph\w*|pos|ps"
    r"|notes?|nt|comments?|ref|segnum|title|gestures?|words?|phones?|phonemes?|syllables?|tones?|noises?|events?)\b"
)
_TRANSCRIPTION_PATTERN = re.compile(r"\b(transcri\w*|orth?\w*|tx|txt|text|utterances?|sentences?|phrases?)\b")
_GENERIC_NAME_PATTERN = re.compile(r"default|speech|silences|tier\s*\d*|")


class _Annotation(NamedTuple):
    start_seconds: float | None  # None if it is not aligned to the audio
    end_seconds: float | None
    text: str


@dataclass(frozen=True)
class _Tier:
    name: str
    annotations: list[_Annotation]  # those with text
    participant: str = ""
    type_name: str = ""
    parent_name: str | None = None

    def matches_pattern(self, pattern: re.Pattern[str]) -> bool:
        """Search the words of the name, without an @speaker suffix, and of the linguistic type."""
        description = f"{self.name.partition('@')[0]} {self.type_name}"
        return bool(pattern.search(re.sub(r"[_\d]|(?<=[a-z])(?=[A-Z])", " ", description).lower()))


def read_elan(path: Path, audio_path: Path, context: ReadContext) -> ReadResult:
    """Read the transcription tiers of the ELAN file at `path` as entries for `audio_path`."""
    document = _parse_elan(path)
    try:
        tiers = _read_elan_tiers(document, _get_time_origin(document, audio_path))
    except (KeyError, ValueError) as error:
        raise FormatError(
            f"{path} is damaged: it has a missing or invalid value, {summarize_error(error)}."
        ) from None
    return _build_entries(tiers, path, audio_path, context)


def find_linked_media(path: Path, context: ReadContext) -> Path | None:
    """Return the first existing media file that the ELAN file at `path` links to."""
    for descriptor in _parse_elan(path).iterfind("HEADER/MEDIA_DESCRIPTOR"):
        url = unquote(descriptor.get("MEDIA_URL", "")).removeprefix("file://")
        relative_url = unquote(descriptor.get("RELATIVE_MEDIA_URL", "")).removeprefix("file:")
        for name in filter(None, (relative_url, url.rpartition("/")[2], url)):
            try:
                return context.audio_resolver.resolve_name(name, path)
            except FormatError:
                continue
    return None


def read_textgrid(path: Path, audio_path: Path, context: ReadContext) -> ReadResult:
    """Read the transcription tiers of the TextGrid at `path`, in Praat's long or short text format."""
    from praatio.utilities.textgrid_io import parseTextgridStr

    with path.open("rb") as file:
        if file.read(12) == b"ooBinaryFile":
            raise FormatError(
                f"{path} is a binary TextGrid, which is not supported. Save it as a text file in Praat."
            )
    text = read_limited_text(path, MAX_TRANSCRIPT_BYTES)
    if "chronological" in text[:100]:
        raise FormatError(
            f"{path} is a chronological TextGrid, which is not supported. Save it as a text file in Praat."
        )
    try:
        praat_tiers = parseTextgridStr(text + "\n", includeEmptyIntervals=True)["tiers"]
        interval_tiers = [tier for tier in praat_tiers if tier["class"] == "IntervalTier"]
        tiers = [
            _Tier(
                tier["name"],
                [
                    _Annotation(float(start), float(end), label)
                    for start, end, label in tier["entries"]
                    if label.strip()
                ],
            )
            for tier in interval_tiers
        ]
    except Exception as error:  # praatio raises whatever its string operations do
        raise FormatError(f"{path} is damaged, or is not a TextGrid: {summarize_error(error)}.") from None
    result = _build_entries(tiers, path, audio_path, context)
    # praatio stops silently at the end of a truncated file.
    sizes = re.findall(
        r'intervals: size = (\d{1,9})|^"IntervalTier"\s+".*"\s+\S+\s+\S+\s+(\d{1,9})', text, re.MULTILINE
    )
    missing_count = sum(int(long or short) for long, short in sizes) - sum(
        len(tier["entries"]) for tier in interval_tiers
    )
    if missing_count > 0:
        result.errors.append(f"{path} is truncated or damaged: {missing_count} of its intervals are missing.")
    if point_tier_names := [tier["name"] for tier in praat_tiers if tier["class"] != "IntervalTier"]:
        result.warnings.append(f"{path}: skipped the point tier(s) {format_names(point_tier_names)}.")
    return result


def _parse_elan(path: Path) -> Element:
    # pympi is not used, because it fails on files without optional attributes, and hides the error's line.
    from defusedxml.ElementTree import fromstring

    try:
        document: Element = fromstring(read_limited_text(path, MAX_TRANSCRIPT_BYTES).lstrip())
    except (ParseError, ValueError) as error:
        raise FormatError(f"{path} is not valid ELAN XML: {summarize_error(error)}.") from None
    return document


def _get_time_origin(document: Element, audio_path: Path) -> float:
    """Return the position in `audio_path`, in milliseconds, of the annotations' time zero."""
    descriptors = document.findall("HEADER/MEDIA_DESCRIPTOR")
    url_predicates: list[Callable[[str], bool]] = [
        lambda url: url.rpartition("/")[2] == audio_path.name,
        lambda url: url.lower().endswith(audio_path.suffix.lower()),  # the file was renamed
    ]
    for matches_media in url_predicates:
        for descriptor in descriptors:
            if matches_media(unquote(descriptor.get("MEDIA_URL", ""))):
                return float(descriptor.get("TIME_ORIGIN", 0))
    return 0


def _read_elan_tiers(document: Element, origin_milliseconds: float) -> list[_Tier]:
    slot_seconds = {
        slot.attrib["TIME_SLOT_ID"]: (float(slot.attrib["TIME_VALUE"]) + origin_milliseconds) / 1000
        for slot in document.iterfind("TIME_ORDER/TIME_SLOT[@TIME_VALUE]")
    }
    elements = {
        element.attrib["ANNOTATION_ID"]: element for element in document.iterfind("TIER/ANNOTATION/*")
    }
    tiers = []
    for tier in document.iterfind("TIER"):
        # Annotations that subdivide one parent share its times, and are joined.
        texts_by_anchor: dict[Element, list[str]] = defaultdict(list)
        for element in tier.iterfind("ANNOTATION/*"):
            anchor = element
            for _ in range(MAX_REFERENCE_DEPTH):
                if "ANNOTATION_REF" not in anchor.attrib:
                    break
                anchor = elements.get(anchor.attrib["ANNOTATION_REF"], anchor)
            if text := element.findtext("ANNOTATION_VALUE", "").strip():
                texts_by_anchor[anchor].append(text)
        annotations = [
            _Annotation(
                slot_seconds.get(anchor.get("TIME_SLOT_REF1", "")),
                slot_seconds.get(anchor.get("TIME_SLOT_REF2", "")),
                " ".join(texts),
            )
            for anchor, texts in texts_by_anchor.items()
        ]
        tiers.append(
            _Tier(
                tier.attrib["TIER_ID"],
                annotations,
                tier.get("PARTICIPANT", "").strip(),
                tier.get("LINGUISTIC_TYPE_REF", ""),
                tier.get("PARENT_REF"),
            )
        )
    return tiers


def _build_entries(tiers: list[_Tier], path: Path, audio_path: Path, context: ReadContext) -> ReadResult:
    if len(tiers) > MAX_TIER_COUNT:
        raise FormatError(f"{path} has {len(tiers):,} tiers; the limit is {MAX_TIER_COUNT}.")
    result = ReadResult()
    try:
        selected_tiers = _select_tiers(tiers, context.tiers)
    except FormatError as error:
        selected_tiers = []
        result.errors.append(
            f"{path} {error}. Its tiers are {format_names(tier.name for tier in tiers) or 'all missing'}. "
            "Choose the transcription with --tier NAME."
        )
    selected_names = tuple(tier.name for tier in selected_tiers)
    result.previews.append(_build_preview(tiers, selected_names, path))
    skipped_names = [tier.name for tier in tiers if tier.annotations and tier.name not in selected_names]
    if selected_names and skipped_names:
        result.warnings.append(
            f"{path}: read the tier(s) {format_names(selected_names)} "
            f"and skipped {format_names(skipped_names)}. "
            "Choose others with --tier NAME."
        )
    if selected_names and (missing_names := [name for name in context.tiers if name not in selected_names]):
        result.warnings.append(f"{path} has no text in a tier named {format_names(missing_names)}.")
    for tier in selected_tiers:
        speaker = _infer_speaker(tier, len(selected_tiers))
        for number, (start, end, text) in enumerate(tier.annotations, 1):
            source_location = f"{path} tier {tier.name!r} annotation {number}"
            try:
                if start is None or end is None:
                    raise FormatError("it is not aligned to the audio")
                duration_seconds = compute_duration(
                    parse_seconds(str(start), "start"), parse_seconds(str(end), "end")
                )
                text = " ".join(validate_text(text).split())
            except FormatError as error:
                result.errors.append(f"{source_location}: {error}.")
                continue
            result.entries.append(
                ManifestEntry(audio_path, source_location, text, start, duration_seconds, speaker=speaker)
            )
    result.entries.sort(key=lambda entry: entry.offset_seconds or 0)
    return result


def _select_tiers(tiers: list[_Tier], requested_names: tuple[str, ...]) -> list[_Tier]:
    """Return the requested tiers, or else one for each speaker. Raise FormatError instead of guessing."""
    filled_tiers = [tier for tier in tiers if tier.annotations]
    if requested_names:
        if selected_tiers := [tier for tier in filled_tiers if tier.name in requested_names]:
            return selected_tiers
        raise FormatError(f"has no text in a tier named {format_names(requested_names)}")
    # A dependent tier of unknown purpose is usually a translation.
    candidates = [
        tier
        for tier in filled_tiers
        if not tier.matches_pattern(_OTHER_CONTENT_PATTERN)
        and (not tier.parent_name or tier.matches_pattern(_TRANSCRIPTION_PATTERN))
    ]
    if not candidates:
        raise FormatError("has no tier that is recognizable as a transcription")
    rejected_indices = set()
    ranks = [(tier.matches_pattern(_TRANSCRIPTION_PATTERN), not tier.parent_name) for tier in candidates]
    ties = []
    for first, second in combinations(range(len(candidates)), 2):
        if not _are_parallel(candidates[first], candidates[second]):
            continue
        if ranks[first] == ranks[second]:
            ties.append((first, second))
        else:
            rejected_indices.add(min(first, second, key=ranks.__getitem__))
    for first, second in ties:
        if rejected_indices.isdisjoint((first, second)):
            raise FormatError(
                f"annotates the same speech in {candidates[first].name!r} and {candidates[second].name!r}, "
                "so one may be a translation"
            )
    return [tier for index, tier in enumerate(candidates) if index not in rejected_indices]


def _are_parallel(first: _Tier, second: _Tier) -> bool:
    """Return whether two tiers annotate the same speech, rather than two speakers."""
    if first.parent_name == second.name or second.parent_name == first.name:
        return True
    if first.participant and second.participant and first.participant != second.participant:
        return False
    first_spans, second_spans = (
        sorted((start, end) for start, end, _ in tier.annotations if start is not None and end is not None)
        for tier in (first, second)
    )
    # A partial translation has few annotations, but copies their boundaries.
    if 2 * len(set(first_spans) & set(second_spans)) > min(len(first_spans), len(second_spans)):
        return True
    shared_seconds = 0.0
    covered_until = 0.0
    for start, end in sorted(first_spans + second_spans):
        shared_seconds += max(0, min(end, covered_until) - start)
        covered_until = max(covered_until, end)
    durations = [sum(end - start for start, end in spans) for spans in (first_spans, second_spans)]
    # One speaker's backchannels lie within the other's turns, but nobody overlaps their own speech.
    is_one_speaker = bool(first.participant) and first.participant == second.participant
    return shared_seconds > MIN_PARALLEL_FRACTION * (min(durations) if is_one_speaker else max(durations))


def _infer_speaker(tier: _Tier, selected_count: int) -> str | None:
    if speaker := tier.participant or tier.name.partition("@")[2]:
        return speaker
    is_generic = (
        tier.matches_pattern(_TRANSCRIPTION_PATTERN)
        or tier.matches_pattern(_OTHER_CONTENT_PATTERN)
        or _GENERIC_NAME_PATTERN.fullmatch(tier.name.lower())
    )
    return None if is_generic and selected_count == 1 else tier.name


def _build_preview(tiers: list[_Tier], selected_names: tuple[str, ...], path: Path) -> SourcePreview:
    row_count = min(PREVIEW_ROW_COUNT, max((len(tier.annotations) for tier in tiers), default=0))
    rows = tuple(
        tuple(
            shorten_value(tier.annotations[index].text) if index < len(tier.annotations) else ""
            for tier in tiers
        )
        for index in range(row_count)
    )
    return SourcePreview(str(path), "tiers", tuple(tier.name for tier in tiers), selected_names, rows)
