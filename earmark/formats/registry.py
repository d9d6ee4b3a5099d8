"""The file format registry. To add a format, write its module and add one entry to FILE_FORMATS."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from earmark.errors import FormatError
from earmark.formats.captions import read_plain_transcript, read_subtitles
from earmark.formats.context import ReadContext
from earmark.formats.display_text import lowercase_continuations
from earmark.formats.document import Document, DocumentOptions
from earmark.formats.docx_reader import read_docx_transcript
from earmark.formats.kaldi import read_kaldi_directory
from earmark.formats.manifest import ReadResult
from earmark.formats.prose import write_docx, write_txt
from earmark.formats.subtitles import write_srt, write_vtt
from earmark.formats.table_reader import read_table_entries
from earmark.formats.tier_writers import write_elan, write_textgrid
from earmark.formats.tiers import read_elan, read_textgrid
from earmark.formats.transcript_json import render_lines, write_json
from earmark.transcript import Transcript

ManifestReader = Callable[[Path, ReadContext], ReadResult]
SidecarReader = Callable[[Path, Path, ReadContext], ReadResult]  # (path, audio_path, context)
DocumentWriter = Callable[[Document, DocumentOptions], bytes]


@dataclass(frozen=True)
class FileFormat:
    """The operations that one file format supports."""

    name: str  # the file name extension, in lower case and without the dot
    read_manifest: ManifestReader | None = None  # for a file that names its audio files
    read_sidecar: SidecarReader | None = None  # for a file that annotates the audio file of the same name
    write: DocumentWriter | None = None


FILE_FORMATS = (
    FileFormat("txt", read_manifest=read_table_entries, read_sidecar=read_plain_transcript, write=write_txt),
    FileFormat("json", read_manifest=read_table_entries, write=write_json),
    FileFormat("jsonl", read_manifest=read_table_entries),
    FileFormat("ndjson", read_manifest=read_table_entries),
    FileFormat("csv", read_manifest=read_table_entries),
    FileFormat("tsv", read_manifest=read_table_entries),
    FileFormat("xlsx", read_manifest=read_table_entries),
    FileFormat("parquet", read_manifest=read_table_entries),
    FileFormat("arrow", read_manifest=read_table_entries),
    FileFormat("scp", read_manifest=read_kaldi_directory),
    FileFormat("docx", read_sidecar=read_docx_transcript, write=write_docx),
    FileFormat("eaf", read_sidecar=read_elan, write=write_elan),
    FileFormat("textgrid", read_sidecar=read_textgrid, write=write_textgrid),
    FileFormat("srt", read_sidecar=read_subtitles, write=write_srt),
    FileFormat("vtt", read_sidecar=read_subtitles, write=write_vtt),
)

# The advice for each recognized format that has no reader, by a pattern of its lower-case suffix.
UNSUPPORTED_FORMATS = {
    "xls|xlsb|xlsm|ods|numbers": "Save it as .xlsx or CSV",
    "doc|odt|rtf|pdf|pages": "Save its text as a .docx or .txt file with the name of its audio file",
    "ass|ssa|sub|sbv|ttml|dfxp|scc|stl|smi|lrc|srv3|json3": "Convert it to SRT or VTT",
    "trs|cha|exb|flextext|stm|ctm|rttm|lab|mlf": "Convert it to ELAN, TextGrid or CSV",
    "tar|gz|tgz|bz2|xz|zst|7z|rar": "Extract it, and import the directory or a zip of it",
    "ark|pkl|npy|npz|h5|tfrecord": "Import the original audio with a manifest",
}

# Readers by lower-case suffix, with its dot.
MANIFEST_READERS = {f".{entry.name}": entry.read_manifest for entry in FILE_FORMATS if entry.read_manifest}
SIDECAR_READERS = {f".{entry.name}": entry.read_sidecar for entry in FILE_FORMATS if entry.read_sidecar}
_WRITERS = {entry.name: entry.write for entry in FILE_FORMATS if entry.write}

DOCUMENT_FORMAT_NAMES = tuple(_WRITERS)
TRANSCRIPT_FORMAT_NAMES = ("txt", "json", "srt", "vtt")  # those that `earmark transcribe` prints

# Typer and pydantic read the choices from a Literal, but type checkers reject a computed one.
if TYPE_CHECKING:
    DocumentFormatName = str
    TranscriptFormatName = str
else:
    DocumentFormatName = Literal[DOCUMENT_FORMAT_NAMES]
    TranscriptFormatName = Literal[TRANSCRIPT_FORMAT_NAMES]


def check_document_format(format_name: str, choices: tuple[str, ...] = DOCUMENT_FORMAT_NAMES) -> None:
    """Raise FormatError unless `format_name` is one of `choices`."""
    if format_name not in choices:
        raise FormatError(f"{format_name!r} is not a transcript format. Use one of {', '.join(choices)}.")


def render_document(document: Document, format_name: str, options: DocumentOptions) -> bytes:
    """Return the content of the file that holds `document` in the format `format_name`."""
    check_document_format(format_name)
    return _WRITERS[format_name](document, options)


def render_transcript(transcript: Transcript, format_name: str, *, file_name: str, model_name: str) -> str:
    """Render a model's `transcript` as text. TXT has a line for each segment, which scripts can process."""
    check_document_format(format_name, TRANSCRIPT_FORMAT_NAMES)
    transcript = lowercase_continuations(transcript)
    if format_name == "txt":
        return render_lines(transcript)
    document = Document(transcript, file_name, model_name)
    return render_document(document, format_name, DocumentOptions()).decode()
