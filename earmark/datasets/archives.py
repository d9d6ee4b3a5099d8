"""Extracting ZIP files from any operating system, within limits."""

import lzma
import shutil
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from earmark.errors import FormatError, summarize_error
from earmark.formats.audio_paths import is_hidden_name
from earmark.formats.binary_tables import compute_expansion_limit

MAX_MEMBER_COUNT = 250_000
MAX_PATH_DEPTH = 50
# Windows writes names in its OEM code page, and the archive does not record which one that is.
WINDOWS_CODE_PAGES = (
    "cp437",
    "cp850",
    "cp852",
    "cp857",
    "cp866",
    "cp720",
    "cp862",
    "cp737",
    "cp874",
    "cp1258",
    "cp932",
    "gbk",
    "cp949",
    "cp950",
)

_UTF8_FLAG = 0x800
_ENCRYPTED_FLAG = 0x1
_MANIFEST_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".scp")
_SAMPLED_MANIFEST_COUNT = 10
_SAMPLED_MANIFEST_BYTES = 200_000
_SAMPLED_NAME_COUNT = 50
# zipfile raises NotImplementedError for an unknown compression method, and ValueError for an invalid name.
_ZIP_ERRORS = (
    zipfile.BadZipFile,
    NotImplementedError,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    OSError,
    ValueError,
)


def extract_archive(archive_path: Path, output_directory: Path) -> list[str]:
    """Replace `output_directory` with the visible files of the ZIP file `archive_path`, and return warnings.

    Raise FormatError, leaving no files, if the archive is invalid or exceeds a limit.
    """
    shutil.rmtree(output_directory, ignore_errors=True)  # left by an interrupted run
    output_directory.mkdir(parents=True)
    try:
        with zipfile.ZipFile(archive_path) as archive:
            _check_limits(archive.infolist(), compute_expansion_limit(archive_path, output_directory))
            return _extract_members(archive, archive_path, output_directory)
    except (*_ZIP_ERRORS, FormatError) as error:
        shutil.rmtree(output_directory, ignore_errors=True)
        raise FormatError(f"{archive_path.name} cannot be extracted: {summarize_error(error)}.") from None


def _check_limits(members: list[zipfile.ZipInfo], max_bytes: int) -> None:
    if len(members) > MAX_MEMBER_COUNT:
        raise FormatError(f"it has {len(members):,} members; the limit is {MAX_MEMBER_COUNT:,}")
    # zipfile never returns more than a member's declared size.
    expanded_bytes = sum(member.file_size for member in members)
    if expanded_bytes > max_bytes:
        raise FormatError(
            f"it expands to {expanded_bytes / 1e6:,.0f} MB; the limit for its size and the free disk space "
            f"is {max_bytes / 1e6:,.0f} MB"
        )
    if any(member.flag_bits & _ENCRYPTED_FLAG for member in members):
        raise FormatError("it is encrypted, which is not supported")
    # zipfile decompresses these methods without bounding its memory.
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise FormatError("its compression method is not supported; create it with the default, Deflate")


def _extract_members(archive: zipfile.ZipFile, archive_path: Path, output_directory: Path) -> list[str]:
    warnings = []
    legacy_names = [name for member in archive.infolist() if isinstance(name := _decode_name(member), bytes)]
    code_page = _find_code_page(archive, legacy_names) if legacy_names else None
    if legacy_names and code_page is None:
        warnings.append(
            f"{archive_path} does not record the encoding of its file names, so they may be garbled."
        )
    for member in archive.infolist():
        name = _decode_name(member)
        if isinstance(name, bytes):
            name = name.decode(code_page or "cp437")
        name = name.replace("\\", "/")
        parts = PurePosixPath(name.lstrip("/")).parts
        if ".." in parts or len(parts) > MAX_PATH_DEPTH:
            warnings.append(f"Skipped: {archive_path} has the member {name!r}, whose path is not allowed.")
        elif parts and not name.endswith("/") and not any(map(is_hidden_name, parts)):
            target_path = output_directory.joinpath(*parts)
            if target_path.exists():
                raise FormatError(f"two of its members are named {name}")
            target_path.parent.mkdir(parents=True, exist_ok=True)
            with archive.open(member) as source, target_path.open("wb") as target:
                shutil.copyfileobj(source, target)
    return warnings


def _decode_name(member: zipfile.ZipInfo) -> str | bytes:
    """Return the name of `member`, or its bytes if it is in an unknown code page."""
    # The two names differ if zipfile found a Unicode Path extra field.
    if member.flag_bits & _UTF8_FLAG or member.filename != member.orig_filename:
        return member.filename
    raw_name = member.filename.encode("cp437")
    try:
        return raw_name.decode()  # macOS and Linux write UTF-8 without setting the flag
    except UnicodeDecodeError:
        return raw_name


def _find_code_page(archive: zipfile.ZipFile, raw_names: list[bytes]) -> str | None:
    """Return the code page under which the archive's manifests mention the most of `raw_names`."""
    manifests = [
        member for member in archive.infolist() if member.filename.lower().endswith(_MANIFEST_SUFFIXES)
    ]
    manifest_text = ""
    for member in manifests[:_SAMPLED_MANIFEST_COUNT]:
        with archive.open(member) as file:
            content = file.read(_SAMPLED_MANIFEST_BYTES)
        encoding = (
            "utf-16"
            if content.startswith((b"\xff\xfe", b"\xfe\xff"))
            else "unicode_escape"
            if content.isascii() and b"\\u" in content
            else "utf-8"
        )
        manifest_text += content.decode(encoding, errors="ignore")
    match_counts = {}
    for code_page in WINDOWS_CODE_PAGES:
        try:
            names = [raw_name.decode(code_page) for raw_name in raw_names]
        except UnicodeDecodeError:
            continue
        paths = [PurePosixPath(name.replace("\\", "/")) for name in names[:_SAMPLED_NAME_COUNT]]
        words = [word for path in paths for word in (path.stem, path.parent.name) if not word.isascii()]
        match_counts[code_page] = sum(word in manifest_text for word in words)
    best_code_page = max(match_counts, key=match_counts.__getitem__)
    return best_code_page if match_counts[best_code_page] else None
