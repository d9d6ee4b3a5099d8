"""Classifying files by name, and pairing audio files with the transcripts beside them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from earmark.errors import FormatError
from earmark.formats.audio_paths import AUDIO_SUFFIX_PATTERN, is_hidden_name
from earmark.formats.context import ReadContext, format_names
from earmark.formats.kaldi import KALDI_FILE_PATTERN
from earmark.formats.manifest import ReadResult
from earmark.formats.registry import MANIFEST_READERS, SIDECAR_READERS, UNSUPPORTED_FORMATS
from earmark.formats.tiers import find_linked_media

# Directories contain unrelated files. A file of no known kind is tried as audio, whatever its extension.
UNRELATED_NAME_PATTERN = re.compile(
    r"(?i).*\.(md|html?|xml|ya?ml|toml|ini|db|log|py|sh|jpe?g|png|gif|heic|webp|m3u8?|cue|nfo|pfsx|bak|conf|eaf\.\d+)"
    r"|(licen[cs]e|readme|copying|citation)(\.txt)?|~\$.*"
)
SIDECAR_PRECEDENCE = (".eaf", ".textgrid", ".srt", ".vtt", ".txt", ".docx")
UNTIMED_SUFFIXES = (".txt", ".docx")


def get_conversion_advice(file: Path) -> str | None:
    """Return what to do with `file` if it has a recognized format that is not supported."""
    for pattern, advice in UNSUPPORTED_FORMATS.items():
        if re.fullmatch(pattern, file.suffix[1:], re.IGNORECASE):
            return advice
    return None


def may_be_audio(file: Path) -> bool:
    """Return whether the name of `file` indicates no other kind of file."""
    suffix = file.suffix.lower()
    if AUDIO_SUFFIX_PATTERN.fullmatch(suffix):
        return True
    if suffix in MANIFEST_READERS or suffix in SIDECAR_READERS or suffix == ".zip":
        return False
    return not (
        UNRELATED_NAME_PATTERN.fullmatch(file.name)
        or KALDI_FILE_PATTERN.fullmatch(file.name)
        or get_conversion_advice(file)
    )


def pair_sidecars(selected_files: set[Path], context: ReadContext) -> dict[Path, list[Path]]:
    """Map talk.mp4 to talk.srt, talk.uz.srt or talk.mp4.srt in its directory, if either is selected."""
    sidecars_by_audio: dict[Path, list[Path]] = defaultdict(list)
    for directory in sorted({file.parent for file in selected_files}):
        siblings = [
            file for file in sorted(directory.iterdir()) if not is_hidden_name(file.name) and file.is_file()
        ]
        audio_by_name = _index_audio(filter(may_be_audio, siblings), selected_files)
        for sidecar in siblings:
            suffix = sidecar.suffix.lower()
            if suffix not in SIDECAR_READERS:
                continue
            stem = unicodedata.normalize("NFC", sidecar.stem)
            audio_path = audio_by_name.get(stem)
            if audio_path is None and suffix not in UNTIMED_SUFFIXES:  # talk.notes.txt is not a transcript
                audio_path = audio_by_name.get(Path(stem).stem)
            if audio_path is None and suffix == ".eaf" and sidecar in selected_files:
                try:
                    audio_path = find_linked_media(sidecar, context)
                except FormatError:
                    continue  # reported as a transcript without audio
            if audio_path and (audio_path in selected_files or sidecar in selected_files):
                sidecars_by_audio[audio_path].append(sidecar)
    return sidecars_by_audio


def read_sidecars(audio_path: Path, sidecars: list[Path], context: ReadContext) -> ReadResult:
    """Read the one of `sidecars` whose format has the most detail, and report the others as skipped."""
    sidecar, *others = sorted(sidecars, key=lambda file: SIDECAR_PRECEDENCE.index(file.suffix.lower()))
    # Timed files with different stems, such as talk.en.srt and talk.uz.srt, may be translations.
    alternatives = [file for file in sidecars if file.suffix.lower() not in UNTIMED_SUFFIXES]
    if len({unicodedata.normalize("NFC", file.stem) for file in alternatives}) > 1:
        names = " and ".join(file.name for file in alternatives)
        return ReadResult(
            errors=[f"{audio_path} has several subtitle files, {names}. Name the one to import."]
        )
    try:
        result = SIDECAR_READERS[sidecar.suffix.lower()](sidecar, audio_path, context)
    except FormatError as error:
        result = ReadResult(errors=[str(error)])
    except OSError as error:
        result = ReadResult(errors=[f"{sidecar} cannot be read: {error.strerror}."])
    if others:
        result.warnings.append(f"Skipped: {format_names(others)}, because {sidecar.name} has the transcript.")
    return result


def _index_audio(files: Iterable[Path], selected_files: set[Path]) -> dict[str, Path]:
    audio_by_name = {}
    # Of files with one stem the last wins: a selected one, then one with an audio suffix.
    for file in sorted(
        files, key=lambda file: (file in selected_files, bool(AUDIO_SUFFIX_PATTERN.fullmatch(file.suffix)))
    ):
        audio_by_name[unicodedata.normalize("NFC", file.stem)] = file
        audio_by_name[unicodedata.normalize("NFC", file.name)] = file
    return audio_by_name
