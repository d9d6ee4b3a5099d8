"""Container structure that FFmpeg misreads: chained streams, and headers with a wrong data size."""

import io
import mmap
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

UNKNOWN_DATA_BYTES = 0x7F000000  # programs that write to a pipe declare this size or more
MIN_UNDECLARED_AUDIO_BYTES = 1024  # fewer bytes after the data chunk are padding
MAX_TRAILER_BYTES = 1 << 20  # searched for metadata at the end of undeclared audio
MAX_HEADER_CHUNKS = 1000
RF64_DATA_SIZE_OFFSET = 28  # in the ds64 chunk, which is always first

_OGG_MAGIC = b"OggS\0"
_OGG_PAGE_HEADER = struct.Struct("<5sB8xII4xB")  # magic, flags, serial number, page number, segment count
_OGG_FIRST_PAGE_FLAG = 2
_CHUNK_ID_PATTERN = re.compile(rb"[\w ]{4}")
_METADATA_PATTERN = re.compile(rb"LIST.{4}(?:INFO|adtl)|(?:id3|ID3) .{4}ID3|ID3[\2-\4]\0|APETAGEX", re.DOTALL)
_ID3V1_BYTES = 128
_NONZERO_PATTERN = re.compile(rb"[^\0]")


class _ChunkFormat(NamedTuple):
    first_chunk_offset: int
    size_bytes: int
    byte_order: Literal["little", "big"]
    alignment: int
    data_chunk_id: bytes


_CHUNK_FORMATS = {
    b"RIFF": _ChunkFormat(12, 4, "little", 2, b"data"),
    b"RF64": _ChunkFormat(12, 4, "little", 2, b"data"),
    b"RIFX": _ChunkFormat(12, 4, "big", 2, b"data"),
    b"FORM": _ChunkFormat(12, 4, "big", 2, b"SSND"),  # AIFF
    b"caff": _ChunkFormat(8, 8, "big", 1, b"data"),
}


@dataclass(frozen=True)
class FileSection:
    """The bytes [start, end) of a file, which form a complete container once `patch` is applied."""

    start: int
    end: int
    patch_offset: int = 0  # from `start`
    patch: bytes = b""  # a corrected size field
    has_single_clock: bool = True  # False for several Ogg links, whose timestamps are unrelated


@dataclass(frozen=True)
class ContainerLayout:
    """The sections of a file in playback order, and the damage that its structure shows."""

    sections: list[FileSection]
    is_truncated: bool = False
    missing_region_count: int = 0  # runs of missing Ogg pages


class SectionReader(io.RawIOBase):
    """A seekable view of one section of an open file."""

    name = "upload"  # with no extension, so that FFmpeg detects the format from the content

    def __init__(self, file: io.BufferedReader, section: FileSection) -> None:
        """Position the view at the start of `section`."""
        self._file = file
        self._section = section
        self._position = 0

    def readable(self) -> bool:
        """Return True."""
        return True

    def seekable(self) -> bool:
        """Return True."""
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """Move to `offset` bytes from `whence`, and return the new position."""
        size = self._section.end - self._section.start
        origin = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: size}[whence]
        self._position = max(0, origin + offset)
        return self._position

    def readinto(self, buffer: Any) -> int:
        """Fill `buffer` from the current position, and return the number of bytes read."""
        section = self._section
        start = min(section.start + self._position, section.end)
        self._file.seek(start)
        view = memoryview(buffer)[: section.end - start]
        byte_count = self._file.readinto(view)
        for index, value in enumerate(section.patch, section.patch_offset - self._position):
            if 0 <= index < byte_count:
                view[index] = value
        self._position += byte_count
        return byte_count


def inspect_container(path: Path) -> ContainerLayout:
    """Find the sections of the file at `path`. Most files are one unpatched section."""
    with path.open("rb") as file:
        magic = file.read(len(_OGG_MAGIC))
    if magic != _OGG_MAGIC and magic[:4] not in _CHUNK_FORMATS:
        return ContainerLayout([FileSection(0, path.stat().st_size)])
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if magic == _OGG_MAGIC:
            return _inspect_ogg(content)
        sections: list[FileSection] = []
        start = 0
        is_truncated = False
        while start < len(content):
            section, is_truncated = _inspect_chunks(content, start)
            sections.append(section)
            start = section.end
            if not _is_wav_header(content, start):
                break
        return ContainerLayout(sections, is_truncated)


def _inspect_ogg(content: mmap.mmap) -> ContainerLayout:
    """Split a chained Ogg file into its links. FFmpeg stops at a link with other codec parameters."""
    link_starts = [0]
    link_signatures = [b""]
    next_page_numbers: dict[int, int] = {}
    missing_region_count = 0
    has_data_page = False
    is_truncated = False
    for offset, flags, serial_number, page_number, end in _iter_ogg_pages(content):
        is_truncated = end > len(content)
        # A link starts with the first page of each of its streams.
        if not flags & _OGG_FIRST_PAGE_FLAG:
            has_data_page = True
        elif has_data_page:
            link_starts.append(offset)
            link_signatures.append(b"")
            next_page_numbers.clear()
            has_data_page = False
        if flags & _OGG_FIRST_PAGE_FLAG:
            # FFmpeg cannot chain links that have several streams, so those get a unique signature.
            is_multiplexed = bool(next_page_numbers)
            link_signatures[-1] = (
                str(offset).encode() if is_multiplexed else _get_codec_signature(content, offset)
            )
        expected_page_number = next_page_numbers.get(serial_number, 0)
        # A capture of a live stream has the header pages, and then continues at any page number.
        if page_number > expected_page_number > 3:
            missing_region_count += 1
        next_page_numbers[serial_number] = page_number + 1
    if len(link_starts) > 1 and len(set(link_signatures)) == 1 and not missing_region_count:
        # FFmpeg reads such a chain whole. Restarting the decoder would change the content hash.
        return ContainerLayout([FileSection(0, len(content), has_single_clock=False)], is_truncated)
    sections = list(map(FileSection, link_starts, [*link_starts[1:], len(content)]))
    return ContainerLayout(sections, is_truncated, missing_region_count)


def _get_codec_signature(content: mmap.mmap, page_offset: int) -> bytes:
    """Return the decoder parameters, as raw bytes, of the Ogg stream that starts at `page_offset`."""
    packet_offset = page_offset + _OGG_PAGE_HEADER.size + 1  # the header packet is one segment
    packet = content[packet_offset : packet_offset + 30]
    if packet.startswith(b"OpusHead"):
        return packet[:10] + packet[16:19]  # channel count, gain and channel mapping
    if packet.startswith(b"\1vorbis"):
        # With other codebooks, FFmpeg decodes noise and reports no error.
        setup_offset = content.find(b"\5vorbis", packet_offset)
        return packet + content[setup_offset : content.find(_OGG_MAGIC, setup_offset)]
    return packet[:5] + packet[17:21] + packet[27:]  # FLAC: block sizes, sample rate and channel count


def _iter_ogg_pages(content: mmap.mmap) -> Iterator[tuple[int, int, int, int, int]]:
    """Yield the offset, flags, serial number, page number and declared end of each page."""
    offset = 0
    while offset >= 0:
        table_offset = offset + _OGG_PAGE_HEADER.size
        header = content[offset:table_offset].ljust(_OGG_PAGE_HEADER.size, b"\0")
        _, flags, serial_number, page_number, segment_count = _OGG_PAGE_HEADER.unpack(header)
        end = table_offset + segment_count + sum(content[table_offset : table_offset + segment_count])
        yield offset, flags, serial_number, page_number, end
        # If no page follows directly, this one may be incomplete, with the next one inside its declared size.
        is_contiguous = content[end : end + len(_OGG_MAGIC)] == _OGG_MAGIC
        offset = end if is_contiguous else content.find(_OGG_MAGIC, offset + 1)


def _inspect_chunks(content: mmap.mmap, start: int) -> tuple[FileSection, bool]:
    """Return the section that begins at `start`, and whether its data chunk is truncated."""
    remainder = FileSection(start, len(content))
    magic = content[start : start + 4]
    chunk_format = _CHUNK_FORMATS.get(magic)
    data_chunk_offset = _find_data_chunk(content, start, chunk_format) if chunk_format else None
    if chunk_format is None or data_chunk_offset is None:
        return remainder, False
    size_offset, size_bytes = data_chunk_offset + 4, chunk_format.size_bytes
    data_start = size_offset + size_bytes
    if magic == b"RF64":
        size_offset, size_bytes = start + RF64_DATA_SIZE_OFFSET, 8
    declared_size = int.from_bytes(content[size_offset : size_offset + size_bytes], chunk_format.byte_order)
    data_end = data_start + declared_size
    if data_end > len(content):
        return remainder, declared_size < UNKNOWN_DATA_BYTES

    # Some writers omit the pad byte after a chunk of odd size.
    for offset in (data_end + -declared_size % chunk_format.alignment, data_end):
        trailer_end = _skip_chunks(content, offset, chunk_format)
        if _is_wav_header(content, trailer_end):  # files that were joined byte by byte
            return FileSection(start, trailer_end), False
        if trailer_end > offset or not _contains_audio(content, offset):
            return remainder, False

    # The recorder stopped before it updated the header, or the size overflowed its field.
    audio_end = _find_trailer(content, data_end)
    size = min(audio_end - data_start, 256**size_bytes - 1)
    patch = size.to_bytes(size_bytes, chunk_format.byte_order)
    return FileSection(start, audio_end, size_offset - start, patch), False


def _is_wav_header(content: mmap.mmap, offset: int) -> bool:
    return content[offset : offset + 4] == b"RIFF" and content[offset + 8 : offset + 12] == b"WAVE"


def _find_data_chunk(content: mmap.mmap, start: int, chunk_format: _ChunkFormat) -> int | None:
    offset = start + chunk_format.first_chunk_offset
    for _ in range(MAX_HEADER_CHUNKS):
        if offset >= len(content):
            break
        if content[offset : offset + 4] == chunk_format.data_chunk_id:
            return offset
        offset = _get_chunk_end(content, offset, chunk_format)
    return None


def _get_chunk_end(content: mmap.mmap, offset: int, chunk_format: _ChunkFormat) -> int:
    payload_offset = offset + 4 + chunk_format.size_bytes
    size = int.from_bytes(content[offset + 4 : payload_offset], chunk_format.byte_order)
    return payload_offset + size + -size % chunk_format.alignment


def _skip_chunks(content: mmap.mmap, offset: int, chunk_format: _ChunkFormat) -> int:
    """Return the offset after the well-formed chunks that start at `offset`."""
    while _CHUNK_ID_PATTERN.match(content, offset) and not _is_wav_header(content, offset):
        end = _get_chunk_end(content, offset, chunk_format)
        if end >= len(content) + chunk_format.alignment:
            break
        offset = end
    return offset


def _contains_audio(content: mmap.mmap, offset: int) -> bool:
    """Return whether the bytes from `offset` on are more than padding and tags."""
    if _METADATA_PATTERN.match(content, offset):
        return False
    end = _find_trailer(content, offset)
    return end - offset >= MIN_UNDECLARED_AUDIO_BYTES and bool(_NONZERO_PATTERN.search(content, offset, end))


def _find_trailer(content: mmap.mmap, min_offset: int) -> int:
    """Return the offset of the metadata at the end of the file, or the file's size if there is none."""
    if metadata := _METADATA_PATTERN.search(content, max(min_offset, len(content) - MAX_TRAILER_BYTES)):
        return metadata.start()
    id3v1_offset = len(content) - _ID3V1_BYTES
    has_id3v1 = id3v1_offset >= min_offset and content[id3v1_offset : id3v1_offset + 3] == b"TAG"
    return id3v1_offset if has_id3v1 else len(content)
