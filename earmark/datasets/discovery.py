"""Finding the audio files, manifests and transcripts of an import, and accounting for every file."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from earmark.datasets.archives import extract_archive
from earmark.datasets.hub import download_hub_dataset, infer_split, is_hub_dataset_id
from earmark.datasets.metadata import SUMMARY_FILE_NAME
from earmark.datasets.sidecars import (
    UNRELATED_NAME_PATTERN,
    get_conversion_advice,
    may_be_audio,
    pair_sidecars,
    read_sidecars,
)
from earmark.errors import FormatError
from earmark.formats.audio_paths import AudioResolver, is_hidden_name
from earmark.formats.context import ReadContext, format_names
from earmark.formats.kaldi import KALDI_FILE_PATTERN, RECORDING_LIST_NAME
from earmark.formats.manifest import ManifestEntry, ReadResult, Split
from earmark.formats.registry import MANIFEST_READERS, SIDECAR_READERS
from earmark.formats.tabular import NotAManifestError, read_text_table
from earmark.utils.files import normalize_path

# Common Voice lists its rejected and unchecked clips in these.
UNVALIDATED_MANIFEST_NAMES = ("invalidated.tsv", "other.tsv")
SPONTANEOUS_CORPUS_PREFIX = "ss-corpus-"
SPONTANEOUS_REPORTS_PREFIX = "ss-reported-audios-"
UNLABELED_MANIFEST_NAME = "unlabeled.jsonl"
MAX_PREVIEW_COUNT = 50
MAX_LISTED_FILES = 5


class DiscoveryResult(ReadResult):
    """The entries of a whole import, with its errors, its warnings and previews of its tables and tiers."""


def discover_entries(
    paths: Iterable[Path],
    allowed_root: Path | None = None,
    *,
    text_column: str | None = None,
    tiers: Sequence[str] = (),
    extraction_directory: Path | None = None,
    preferred_split: Split | None = None,
) -> DiscoveryResult:
    """Collect the entries in `paths`: audio, manifests, transcripts, directories, ZIP files and Hub ids.

    If `allowed_root` is given, manifests may name only audio files under it, and nothing is downloaded.
    Archives and embedded audio are written to `extraction_directory`, which must outlive the entries.
    `preferred_split` avoids downloading the other splits of a Hub dataset.
    """
    context = ReadContext(
        AudioResolver(allowed_root),
        text_column or None,
        tuple(tiers),
        extraction_directory and normalize_path(extraction_directory),
    )
    result = DiscoveryResult()
    local_paths = []
    for path in dict.fromkeys(paths):
        try:
            if allowed_root is None and is_hub_dataset_id(path):
                directory = download_hub_dataset(path.as_posix(), preferred_split)
                result.extend(_read_container(directory, path, context))
            elif path.suffix.lower() == ".zip" and path.is_file():
                directory = context.get_output_directory(normalize_path(path))
                result.warnings += extract_archive(path, directory)
                result.extend(_read_container(directory, normalize_path(path), context))
            else:
                local_paths.append(normalize_path(path))
        except FormatError as error:
            result.errors.append(str(error))
    result.extend(_FileSetReader(local_paths, context).read_files())
    # The user must choose for the previews that have no selection, so those come first.
    result.previews = sorted(result.previews, key=lambda preview: bool(preview.selected))[:MAX_PREVIEW_COUNT]
    return result


def _read_container(directory: Path, source: Path, context: ReadContext) -> ReadResult:
    """Read `directory`, the content of `source`, without leaving it. Messages name `source`."""
    confined_context = replace(context, audio_resolver=AudioResolver(directory))
    result = _FileSetReader([directory], confined_context, is_container=True).read_files()

    def rename_source(message: str) -> str:
        return message.replace(str(directory), str(source))

    return ReadResult(
        [replace(entry, source_location=rename_source(entry.source_location)) for entry in result.entries],
        list(map(rename_source, result.errors)),
        list(map(rename_source, result.warnings)),
        [replace(preview, source=rename_source(preview.source)) for preview in result.previews],
        result.summarized_file_count,
    )


class _FileSetReader:
    """Reads manifests, then audio with its transcripts, and reports each file that is left."""

    def __init__(self, paths: list[Path], context: ReadContext, *, is_container: bool = False) -> None:
        self._context = context
        self._is_container = is_container
        self._result = ReadResult()
        self._explicit_files = {path for path in paths if path.is_file()}
        self._files = list(dict.fromkeys(file for path in paths for file in self._list_files(path)))
        self._directories = [path for path in paths if path.is_dir()]
        self._handled_files: set[Path] = set()  # used or reported
        self._manifest_directories: set[Path] = set()

    def read_files(self) -> ReadResult:
        selected_files = set(self._files)
        sidecars_by_audio = pair_sidecars(selected_files, self._context)
        self._handled_files.update(file for files in sidecars_by_audio.values() for file in files)
        self._read_manifests()
        self._read_audio_files(sidecars_by_audio, selected_files)
        self._report_remaining_files()
        result = self._result
        if self._directories and not result.entries and not result.errors:
            result.errors.append(
                f"{format_names(self._directories)} contains no audio, manifests or subtitles."
            )
        return result

    def _list_files(self, path: Path) -> list[Path]:
        if path.is_dir():
            files = sorted(path.rglob("*"))
            return [
                file
                for file in files
                if not any(map(is_hidden_name, file.parts[len(path.parts) :])) and not file.is_dir()
            ]
        if not path.exists():
            self._result.errors.append(f"{path} does not exist.")
            return []
        self._explicit_files.add(path)
        return [path]

    def _read_manifests(self) -> None:
        manifests = [
            file for file in self._files if file not in self._handled_files and self._is_manifest(file)
        ]
        self._handled_files.update(manifests)
        splits = {manifest: infer_split(manifest) for manifest in manifests}
        # train.tsv beside test.tsv defines a split, but train.tsv alone is only a file name.
        has_splits = len(set(splits.values()) - {None}) > 1
        entry_lists = []
        for manifest in manifests:
            result = self._read_manifest(manifest)
            split = splits[manifest] if has_splits else None
            if manifest.name == UNLABELED_MANIFEST_NAME and manifest.with_name(SUMMARY_FILE_NAME).is_file():
                split = Split.TRAIN  # a model may have been trained on this audio
            entry_lists.append([replace(entry, split=entry.split or split) for entry in result.entries])
            self._result.extend(replace(result, entries=[]))
        self._result.entries += _merge_manifests(entry_lists)

    def _is_manifest(self, file: Path) -> bool:
        if file.suffix.lower() not in MANIFEST_READERS or UNRELATED_NAME_PATTERN.fullmatch(file.name):
            return False
        is_unvalidated = file.name in UNVALIDATED_MANIFEST_NAMES and file.with_name("clips").is_dir()
        return file in self._explicit_files or not is_unvalidated

    def _read_manifest(self, manifest: Path) -> ReadResult:
        if manifest.name.startswith(SPONTANEOUS_REPORTS_PREFIX):
            return ReadResult()  # read with its corpus
        try:
            result = MANIFEST_READERS[manifest.suffix.lower()](manifest, self._context)
            if manifest.name.startswith(SPONTANEOUS_CORPUS_PREFIX):
                self._skip_reported_clips(manifest, result)
        except NotAManifestError as error:
            message = str(error)
            if manifest.suffix.lower() == ".txt":
                message = (
                    f"{manifest} has no audio file of the same name beside it, and no column of audio files."
                )
            if manifest in self._explicit_files:
                return ReadResult(errors=[message])
            is_export_file = manifest.name == SUMMARY_FILE_NAME or not manifest.stat().st_size
            return ReadResult(warnings=[] if is_export_file else [f"Skipped: {message}"])
        except FormatError as error:
            result = ReadResult(errors=[str(error)])
        except OSError as error:
            result = ReadResult(errors=[f"{manifest} cannot be read: {error.strerror}."])
        # talk.csv describes only talk.wav, not the rest of its directory.
        if {entry.audio_path.stem for entry in result.entries} != {manifest.stem}:
            self._manifest_directories.add(manifest.parent)
        return result

    def _skip_reported_clips(self, manifest: Path, result: ReadResult) -> None:
        """Remove the clips that Common Voice's listeners reported, for example for personal information."""
        reports_path = manifest.with_name(
            manifest.name.replace(SPONTANEOUS_CORPUS_PREFIX, SPONTANEOUS_REPORTS_PREFIX)
        )
        if not reports_path.is_file() or not reports_path.stat().st_size:
            return
        reasons = {}
        for line_number, record in read_text_table(reports_path, self._context).records:
            if isinstance(record, FormatError):
                result.errors.append(f"{reports_path} line {line_number}: {record}.")
            else:
                reasons[str(record.get("audio_file"))] = record.get("reason")
        result.entries = [entry for entry in result.entries if entry.audio_path.name not in reasons]
        result.warnings += [f"Skipped: {name} was reported for {reason}." for name, reason in reasons.items()]
        self._handled_files.update(file for file in self._files if file.name in reasons)

    def _read_audio_files(self, sidecars_by_audio: dict[Path, list[Path]], selected_files: set[Path]) -> None:
        listed_audio = {entry.audio_path for entry in self._result.entries}
        transcribed_audio = {entry.audio_path for entry in self._result.entries if entry.text is not None}
        self._handled_files.update(listed_audio)
        unlisted_audio = [
            file for file in self._files if file not in self._handled_files and may_be_audio(file)
        ]
        self._handled_files.update(unlisted_audio)
        listed_entries = {
            entry.audio_path: entry for entry in self._result.entries if entry.offset_seconds is None
        }
        superseded_entries = set()
        excluded_files = []
        for audio_path in dict.fromkeys([*unlisted_audio, *sidecars_by_audio]):
            sidecars = sidecars_by_audio.get(audio_path, [])
            explicit_sidecars = [file for file in sidecars if file in self._explicit_files]
            if audio_path in transcribed_audio:
                self._result.warnings.append(
                    f"Skipped: {format_names(sidecars)}, because a manifest has the transcript."
                )
            elif sidecars:
                selected_sidecars = [file for file in sidecars if file in selected_files]
                result = read_sidecars(
                    audio_path, explicit_sidecars or selected_sidecars or sidecars, self._context
                )
                if listed_entry := listed_entries.get(audio_path):  # a manifest has only its metadata
                    superseded_entries.add(id(listed_entry))
                    result.entries = [_inherit_metadata(entry, listed_entry) for entry in result.entries]
                self._result.extend(result)
            # If a manifest lists part of a directory's audio, the remainder was excluded deliberately.
            elif audio_path in self._explicit_files or self._manifest_directories.isdisjoint(
                audio_path.parents
            ):
                self._result.entries.append(ManifestEntry(audio_path, str(audio_path)))
            else:
                excluded_files.append(audio_path)
        self._result.entries = [
            entry for entry in self._result.entries if id(entry) not in superseded_entries
        ]
        if excluded_files:
            self._result.summarized_file_count += len(excluded_files)
            self._result.warnings.append(
                f"{len(excluded_files)} file(s) that no manifest lists, such as {min(excluded_files)}, "
                "were skipped."
            )

    def _report_remaining_files(self) -> None:
        errors = self._result.errors
        warnings = self._result.warnings
        untranscribed_stems = {
            entry.audio_path.with_suffix("") for entry in self._result.entries if entry.text is None
        }
        has_text = any(entry.text for entry in self._result.entries)
        unrelated_files = []
        for file in self._files:
            if file in self._handled_files:
                continue
            is_explicit = file in self._explicit_files
            if KALDI_FILE_PATTERN.fullmatch(file.name):
                if file.with_name(RECORDING_LIST_NAME) not in self._handled_files:
                    errors.append(f"{file} is a Kaldi file. Import it with its {RECORDING_LIST_NAME}.")
            elif file.name in UNVALIDATED_MANIFEST_NAMES:
                warnings.append(f"Skipped: {file} lists clips that Common Voice has not validated.")
            elif UNRELATED_NAME_PATTERN.fullmatch(file.name):
                if is_explicit and (len(self._files) == 1 or file.suffix.lower() == ".xml"):
                    errors.append(f"{file} is not a supported audio, manifest or transcript format.")
                else:
                    unrelated_files.append(file)
            elif file.suffix.lower() == ".zip":
                if self._is_container:
                    errors.append(f"{file} is a nested zip, which is not extracted. Import it separately.")
                else:
                    warnings.append(f"Skipped: {file} is a zip inside a directory. Name it to import it.")
            elif advice := get_conversion_advice(file):
                message = f"{file} is a {file.suffix} file, which is not supported. {advice}."
                # Otherwise the import would succeed without the text that this file probably has.
                may_have_text = file.with_suffix("") in untranscribed_stems or (
                    not has_text and file.suffix.lower() != ".pdf"
                )
                if is_explicit or may_have_text:
                    errors.append(message)
                else:
                    warnings.append(f"Skipped: {message}")
            elif file.suffix.lower() in SIDECAR_READERS:
                message = f"{file} has no audio file of the same name beside it."
                if file.suffix.lower() == ".docx" and has_text and not is_explicit:  # probably documentation
                    warnings.append(f"Skipped: {message}")
                else:
                    errors.append(message)
        if unrelated_files:
            self._result.summarized_file_count += len(unrelated_files)
            warnings.append(
                f"{len(unrelated_files)} file(s) that are not audio or transcripts were skipped: "
                f"{format_names(unrelated_files, MAX_LISTED_FILES)}."
            )


def _inherit_metadata(entry: ManifestEntry, listed_entry: ManifestEntry) -> ManifestEntry:
    return replace(
        entry,
        speaker=entry.speaker or listed_entry.speaker,
        language=listed_entry.language,
        split=listed_entry.split,
    )


def _merge_manifests(entry_lists: list[list[ManifestEntry]]) -> list[ManifestEntry]:
    """Keep one entry for a clip that several manifests list, as validated.tsv and train.tsv do."""
    if len(entry_lists) == 1:
        return entry_lists[0]
    unique_entries: dict[tuple[Path, float | None, float | None, str | None], ManifestEntry] = {}
    for entries in entry_lists:
        for entry in entries:
            duration_seconds = None if entry.offset_seconds is None else entry.duration_seconds
            key = (entry.audio_path, entry.offset_seconds, duration_seconds, entry.text)
            if key not in unique_entries or (entry.split and not unique_entries[key].split):
                unique_entries[key] = entry
    return list(unique_entries.values())
