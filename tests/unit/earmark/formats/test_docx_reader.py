import docx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from earmark.errors import FormatError
from earmark.formats.context import ReadContext
from earmark.formats.docx_reader import read_docx_transcript


def read_document(path):
    return read_docx_transcript(path, path.with_suffix(".wav"), ReadContext())


def test_tables_and_tracked_changes_are_read_in_order(tmp_path):
    document = docx.Document()
    paragraph = document.add_paragraph("first ")
    for change in (
        "<w:ins {}><w:r><w:t>new</w:t></w:r></w:ins>",
        "<w:del {}><w:r><w:t>old</w:t></w:r></w:del>",
    ):
        paragraph._p.append(parse_xml(change.format(nsdecls("w"))))
    speaker_cell, text_cell = document.add_table(1, 2).rows[0].cells
    speaker_cell.text = "ANN:"
    text_cell.text = "ڕۆژ باش"
    document.add_paragraph("last")
    document.save(tmp_path / "a.docx")
    (entry,) = read_document(tmp_path / "a.docx").entries
    assert entry.script == "first new\nANN:\nڕۆژ باش\nlast"


def test_other_file_with_docx_suffix_is_rejected(tmp_path):
    (tmp_path / "a.docx").write_text("plain text")
    with pytest.raises(FormatError, match=r"not a \.docx document"):
        read_document(tmp_path / "a.docx")


@pytest.mark.parametrize("length_fraction", [0, 0.5, 0.99])
def test_truncated_document_is_rejected(tmp_path, length_fraction):
    path = tmp_path / "a.docx"
    docx.Document().save(path)
    content = path.read_bytes()
    path.write_bytes(content[: int(length_fraction * len(content))])
    with pytest.raises(FormatError, match="is damaged"):
        read_document(path)
