"""Writing ELAN and Praat TextGrid files, with a tier for each speaker."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from earmark.audio.samples import SAMPLE_RATE, Span, to_seconds
from earmark.formats.document import Document, DocumentOptions, convert_to_single_line
from earmark.utils.names import UniqueNames

DEFAULT_TIER_NAME = "transcription"  # for segments without a speaker, and the linguistic type of every tier
_ELAN_SCHEMA_ATTRIBUTES = {
    "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
}


@dataclass
class _Tier:
    name: str
    speaker: str
    annotations: list[tuple[Span, str]] = field(default_factory=list)


def write_elan(document: Document, options: DocumentOptions) -> bytes:
    """Write `document` as EAF 3.0, linked to a media file of the recording's name in the same directory."""
    date = datetime.now(UTC).isoformat(timespec="seconds")
    root = Element(
        "ANNOTATION_DOCUMENT", _ELAN_SCHEMA_ATTRIBUTES, AUTHOR="", DATE=date, FORMAT="3.0", VERSION="3.0"
    )
    header = SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    media_name = quote(document.file_name, safe="")
    SubElement(
        header,
        "MEDIA_DESCRIPTOR",
        MEDIA_URL=f"file:///{media_name}",
        RELATIVE_MEDIA_URL=f"./{media_name}",
        MIME_TYPE="audio/x-wav" if media_name.lower().endswith(".wav") else "unknown",
    )
    time_order = SubElement(root, "TIME_ORDER")
    annotation_numbers = count(1)
    slots = []
    for tier in _list_tiers(document):
        tier_element = SubElement(root, "TIER", TIER_ID=tier.name, LINGUISTIC_TYPE_REF=DEFAULT_TIER_NAME)
        if tier.speaker:
            tier_element.set("PARTICIPANT", tier.speaker)
        for span, text in tier.annotations:
            number = next(annotation_numbers)
            start_id, end_id = f"ts{2 * number - 1}", f"ts{2 * number}"
            slots += [(span.start, start_id), (span.end, end_id)]
            annotation = SubElement(
                SubElement(tier_element, "ANNOTATION"),
                "ALIGNABLE_ANNOTATION",
                ANNOTATION_ID=f"a{number}",
                TIME_SLOT_REF1=start_id,
                TIME_SLOT_REF2=end_id,
            )
            SubElement(annotation, "ANNOTATION_VALUE").text = text
    for sample_index, slot_id in sorted(slots, key=lambda slot: slot[0]):
        milliseconds = sample_index * 1000 // SAMPLE_RATE
        SubElement(time_order, "TIME_SLOT", TIME_SLOT_ID=slot_id, TIME_VALUE=str(milliseconds))
    SubElement(root, "LINGUISTIC_TYPE", LINGUISTIC_TYPE_ID=DEFAULT_TIER_NAME, TIME_ALIGNABLE="true")
    indent(root)
    return bytes(tostring(root, encoding="UTF-8", xml_declaration=True))


def write_textgrid(document: Document, options: DocumentOptions) -> bytes:
    """Write `document` in Praat's long text format, with an empty interval in each gap."""
    from praatio.utilities.textgrid_io import getTextgridAsStr

    segment_ends = [segment.span.end for segment in document.transcript.segments]
    bounds = {"xmin": 0, "xmax": to_seconds(max([document.sample_count, *segment_ends]))}
    tiers = [
        {
            "class": "IntervalTier",
            "name": tier.name,
            "entries": [
                (to_seconds(start), to_seconds(end), text) for (start, end), text in tier.annotations
            ],
            **bounds,
        }
        for tier in _list_tiers(document)
    ]
    return str(
        getTextgridAsStr({"tiers": tiers, **bounds}, "long_textgrid", includeBlankSpaces=True)
    ).encode()


def _list_tiers(document: Document) -> list[_Tier]:
    """Return at least one tier. A tier cannot hold overlaps, so a speaker's own go to a further tier."""
    tiers_by_speaker: dict[str, list[_Tier]] = defaultdict(list)
    tier_names = UniqueNames()
    for segment in document.transcript.segments:
        text = convert_to_single_line(segment.hypothesis.text)
        if not text:
            continue
        speaker = convert_to_single_line(segment.speaker)
        tiers = tiers_by_speaker[speaker]
        tier = next((tier for tier in tiers if tier.annotations[-1][0].end <= segment.span.start), None)
        if tier is None:
            tier = _Tier(tier_names.reserve_name(speaker or DEFAULT_TIER_NAME), speaker)
            tiers.append(tier)
        tier.annotations.append((segment.span, text))
    return [tier for tiers in tiers_by_speaker.values() for tier in tiers] or [_Tier(DEFAULT_TIER_NAME, "")]
