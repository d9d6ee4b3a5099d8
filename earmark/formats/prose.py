"""The TXT and DOCX documents: paragraphs with speakers and optional timestamps."""

import io
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, NamedTuple

import regex

from earmark.audio.samples import SAMPLE_RATE
from earmark.formats.document import Document, DocumentOptions, convert_to_single_line
from earmark.formats.paragraphs import ParagraphItem, group_paragraphs

if TYPE_CHECKING:
    from docx.text.paragraph import Paragraph
    from docx.text.run import Run

RIGHT_TO_LEFT_MARK = "\u200f"
MAX_TITLE_CHARACTERS = 255  # the limit of a DOCX core property
TIMESTAMP_COLOR = "566173"
# Word selects the font, and the dictionary for line breaks, by these locales.
_WORD_LOCALES = {"km": "km-KH", "ckb": "ku-Arab-IQ"}
# From a right-to-left letter to the next left-to-right one, so that punctuation stays with its word.
_RIGHT_TO_LEFT_RUN_PATTERN = regex.compile(r"([\p{Bidi_Class=R}\p{Bidi_Class=AL}]\P{Bidi_Class=L}*)")


class _Paragraph(NamedTuple):
    timestamp: str  # each label is empty, or ends with a space
    speaker_label: str
    text: str
    is_right_to_left: bool


def write_txt(document: Document, options: DocumentOptions) -> bytes:
    """Write `document` as UTF-8 text, with a blank line between paragraphs."""
    lines = []
    for paragraph in _list_paragraphs(document, options):
        # Editors take a paragraph's direction from its first letter, which may be in a Latin speaker name.
        direction_mark = RIGHT_TO_LEFT_MARK if paragraph.is_right_to_left else ""
        lines.append(f"{direction_mark}{paragraph.timestamp}{paragraph.speaker_label}{paragraph.text}\n")
    return "\n".join(lines).encode()


def write_docx(document: Document, options: DocumentOptions) -> bytes:
    """Write `document` for Word, with the recording's name as its heading."""
    import docx
    from docx.shared import RGBColor

    word_document = docx.Document()
    title = convert_to_single_line(document.file_name)
    properties = word_document.core_properties
    properties.title = title[:MAX_TITLE_CHARACTERS]
    properties.author = properties.comments = ""  # the template names python-docx
    properties.created = properties.modified = datetime.now(UTC)
    word_document.add_heading(title)
    for paragraph in _list_paragraphs(document, options):
        word_paragraph = word_document.add_paragraph()
        if paragraph.is_right_to_left:
            _set_right_to_left(word_paragraph)
        for run in _add_runs(word_paragraph, paragraph.timestamp, document):
            run.font.color.rgb = RGBColor.from_string(TIMESTAMP_COLOR)
        for run in _add_runs(word_paragraph, paragraph.speaker_label, document):
            run.font.bold = run.font.cs_bold = True
        _add_runs(word_paragraph, paragraph.text, document)
    buffer = io.BytesIO()
    word_document.save(buffer)
    return buffer.getvalue()


def _list_paragraphs(document: Document, options: DocumentOptions) -> list[_Paragraph]:
    items = [
        ParagraphItem(segment.span, text, convert_to_single_line(segment.speaker))
        for segment in document.transcript.segments
        if (text := convert_to_single_line(segment.hypothesis.text))
    ]
    paragraphs = []
    for indices in group_paragraphs(items):
        first_item = items[indices.start]
        start_time = timedelta(seconds=first_item.span.start // SAMPLE_RATE)
        text = " ".join(items[index].text for index in indices)
        paragraphs.append(
            _Paragraph(
                timestamp=f"[{start_time!s:0>8}] " if options.has_timestamps else "",
                speaker_label=f"{first_item.speaker}: " if first_item.speaker else "",
                text=text,
                is_right_to_left=document.is_right_to_left(text),
            )
        )
    return paragraphs


def _set_right_to_left(paragraph: "Paragraph") -> None:
    from docx.oxml import OxmlElement

    paragraph.paragraph_format.element.get_or_add_pPr().append(OxmlElement("w:bidi"))


def _add_runs(paragraph: "Paragraph", text: str, document: Document) -> list["Run"]:
    """Append `text` as one run for each direction, because Word does not infer a run's direction."""
    from docx.oxml import OxmlElement
    from docx.oxml.ns import qn

    runs = []
    for part in filter(None, _RIGHT_TO_LEFT_RUN_PATTERN.split(text)):
        run = paragraph.add_run(part)
        is_right_to_left = bool(_RIGHT_TO_LEFT_RUN_PATTERN.match(part))
        if is_right_to_left:
            run.font.rtl = True
        if document.language:
            code = document.language.code
            attribute = "w:bidi" if document.language.is_right_to_left or code in _WORD_LOCALES else "w:val"
            language_element = OxmlElement("w:lang", {qn(attribute): _WORD_LOCALES.get(code, code)})
            run.element.get_or_add_rPr().append(language_element)
        runs.append(run)
    return runs
