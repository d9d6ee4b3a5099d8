"""Reading a Word document as the untimed transcript of an audio file."""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from earmark.errors import FormatError, summarize_error
from earmark.formats.captions import build_untimed_result
from earmark.formats.context import MAX_MANIFEST_BYTES, ReadContext, require_size_limit
from earmark.formats.manifest import ReadResult

# Paragraph.text omits tracked insertions, content controls and tables, so the runs are selected here.
_VISIBLE_RUNS_XPATH = ".//w:r[not(ancestor::w:del or ancestor::w:moveFrom or ancestor::w:txbxContent)]"
_PARAGRAPHS_XPATH = ".//w:p[not(ancestor::w:txbxContent)]"


def read_docx_transcript(path: Path, audio_path: Path, context: ReadContext) -> ReadResult:
    """Read the document at `path`, with tracked changes accepted, as the text of `audio_path`."""
    import docx

    try:
        with zipfile.ZipFile(path) as archive:
            expanded_bytes = sum(member.file_size for member in archive.infolist())
        require_size_limit(path, expanded_bytes, MAX_MANIFEST_BYTES)
        body = docx.Document(str(path)).element.body
        result = build_untimed_result("\n".join(_iter_paragraph_texts(body)), path, audio_path)
        has_text_boxes = bool(body.xpath(".//w:txbxContent//w:t"))
        has_notes = bool(body.xpath(".//w:footnoteReference | .//w:endnoteReference"))
    except FormatError:
        raise
    except Exception as error:  # python-docx passes on the errors of its ZIP and XML parsers
        raise FormatError(
            f"{path} is damaged, password-protected or not a .docx document: {summarize_error(error)}."
        ) from None
    if has_text_boxes or has_notes:
        result.warnings.append(f"{path}: its text boxes and notes are not part of the transcript.")
    return result


def _iter_paragraph_texts(body: Any) -> Iterator[str]:
    for paragraph in body.xpath(_PARAGRAPHS_XPATH):
        yield "".join(run.text for run in paragraph.xpath(_VISIBLE_RUNS_XPATH))
