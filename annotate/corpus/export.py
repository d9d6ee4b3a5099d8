"""Export of reviewed segments as a self-contained dataset directory or ZIP archive."""

import hashlib
import json
import logging
import secrets
import shutil
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session, joinedload

from annotate.corpus.dataset_card import build_dataset_card
from annotate.corpus.segments import IMPORTED_MODEL, get_span
from annotate.corpus.unlabeled import UnlabeledClip, list_unlabeled_clips
from annotate.workspace import Workspace
from earmark.audio.flac import convert_to_pcm16, encode_flac
from earmark.audio.samples import Span, Waveform, to_seconds
from earmark.checkpoints.catalog import get_checkpoint_id
from earmark.datasets.metadata import DatasetSummary, format_summary, write_dataset_summary
from earmark.errors import AudioError, EarmarkError, ModelError
from earmark.formats.manifest import ManifestEntry, Split
from earmark.speakers import get_speaker_identity, qualify_speaker
from earmark.utils.files import create_directory_atomically
from earmark.utils.progress import ProgressCallback, ProgressEvent, ProgressStage, ignore_progress
from earmark.utils.temporary_directories import create_temporary_directory
from storage.cleanup import track_output_directory
from storage.tables import REVIEWED_STATUSES, Recording, Revision, Segment

logger = logging.getLogger(__name__)

ARCHIVE_NAME_PREFIX = "earmark-"
UNLABELED_NAME = "unlabeled"  # of the manifest and of the clips' directory
UNLABELED_CLIPS_PER_DIRECTORY = 5000  # the Hub rejects a directory with more than 10,000 files
# JSON allows these characters unescaped, but line-based readers treat them as line breaks.
_LINE_BREAK_ESCAPES = {code_point: f"\\u{code_point:04x}" for code_point in (0x85, 0x2028, 0x2029)}


class _ManifestRow(TypedDict):
    """The hashed part of a line of a split's NeMo manifest. The keys and their order determine the hash."""

    audio_filepath: str
    duration: float
    text: str
    id: str
    language: str
    speaker: str | None
    split: str


class _ClipSource(TypedDict):
    """A clip's position in its recording. It is not hashed, so that a rename keeps the content hash."""

    recording: str
    recording_id: int  # names need not be unique
    recording_offset: float  # seconds; NeMo would apply a key named `offset` to the clip's own file


class ExportResult(DatasetSummary):
    """The summary of an export, and the facts that export.json does not store."""

    unlabeled_clip_count: int
    unlabeled_seconds: float
    errors: list[str]  # one for each recording whose clips were omitted


@dataclass(frozen=True)
class DatasetArchive:
    """A ZIP file that contains one exported dataset directory."""

    path: Path
    summary: ExportResult


def export_dataset(
    workspace: Workspace,
    output_directory: Path,
    language: str | None = None,
    on_progress: ProgressCallback = ignore_progress,
    *,
    include_unlabeled: bool = False,
) -> ExportResult:
    """Write the reviewed segments of `language`, or of all languages, to a new `output_directory`.

    `include_unlabeled` adds the unreviewed train audio. Clips whose audio cannot be read are omitted.
    """
    conditions = [Segment.language == language] if language else []
    with workspace.database.read() as session:  # one transaction, so that no segment is in both lists
        segments = _list_reviewed_segments(session, *conditions)
        unlabeled_clips = list_unlabeled_clips(session, language) if include_unlabeled else []
        recordings = session.scalars(select(Recording)).all()
    if not segments:
        subject = f"Nothing in {language}" if language else "Nothing"
        raise EarmarkError(
            f"{subject} has been reviewed yet. Review some first.", cli_hint="Or import with --reviewed."
        )
    is_read_only = workspace.database.is_read_only
    with (
        nullcontext() if is_read_only else track_output_directory(workspace.paths, output_directory),
        create_directory_atomically(output_directory) as directory,
    ):
        writer = _DatasetWriter(workspace, directory, recordings, on_progress)
        segments_by_split = {split: writer.write_split(split, segments) for split in Split}
        if not any(segments_by_split.values()):
            raise EarmarkError(f"No reviewed clip can be read. {writer.list_errors()[0]}")
        if include_unlabeled:
            unlabeled_clips = writer.write_unlabeled_clips(unlabeled_clips)
        draft_counts = _count_test_clips_by_draft_model(workspace, *conditions)
        summary = _summarize_dataset(segments_by_split, writer.hasher.hexdigest(), draft_counts)
        write_dataset_summary(directory, summary)
        workspace.languages.copy_definitions(summary.languages, directory)
        build_dataset_card(summary, len(unlabeled_clips)).save(directory / "README.md")
        writer.require_recordings_undeleted()
    return ExportResult(
        **dict(summary),
        unlabeled_clip_count=len(unlabeled_clips),
        unlabeled_seconds=to_seconds(sum(clip.span.sample_count for clip in unlabeled_clips)),
        errors=writer.list_errors(),
    )


def format_export_result(result: ExportResult) -> str:
    """Describe the size of each split in `result`, and its unlabeled audio."""
    description = format_summary(result)
    if result.unlabeled_clip_count:
        minutes = result.unlabeled_seconds / 60
        description += f" Unlabeled train clips: {result.unlabeled_clip_count} ({minutes:.1f} min)."
    return description


def export_dataset_archive(
    workspace: Workspace,
    language: str | None = None,
    on_progress: ProgressCallback = ignore_progress,
    *,
    include_unlabeled: bool = False,
) -> DatasetArchive:
    """Export `language` as a ZIP file in the web server's cache, from which only admins may download."""
    dataset_name = create_archive_name()
    with create_temporary_directory(workspace.inbox_directory) as staging_directory:
        dataset_directory = staging_directory / dataset_name
        summary = export_dataset(
            workspace, dataset_directory, language, on_progress, include_unlabeled=include_unlabeled
        )
        if summary.errors:  # a client of the HTTP API receives nothing but the archive
            (dataset_directory / "omitted.txt").write_text("\n".join(summary.errors) + "\n", encoding="utf-8")
        staged_path = shutil.make_archive(str(dataset_directory), "zip", staging_directory, dataset_name)
        return DatasetArchive(Path(shutil.move(staged_path, create_download_directory(workspace))), summary)


def create_archive_name() -> str:
    """Return a name with the current time, by whose prefix delete_dataset_archives finds an archive."""
    return ARCHIVE_NAME_PREFIX + time.strftime("%Y-%m-%d-%H%M%S")


def create_download_directory(workspace: Workspace) -> Path:
    """Create a directory with an unguessable name in the web server's cache."""
    directory = workspace.cache_directory / secrets.token_hex()
    directory.mkdir(parents=True)
    return directory


def delete_dataset_archives(workspace: Workspace) -> None:
    """Delete every exported ZIP file in the web server's cache."""
    for archive_path in workspace.cache_directory.glob(f"*/{ARCHIVE_NAME_PREFIX}*.zip"):
        archive_path.unlink(missing_ok=True)


def export_test_split(workspace: Workspace, language: str, output_directory: Path) -> list[ManifestEntry]:
    """Write the reviewed test clips of `language` to `output_directory`, and return their entries."""
    entries = []
    language_rules = workspace.languages.load_language(language)
    conditions = (Segment.language == language, Segment.split == Split.TEST)
    with workspace.database.read() as session:
        segments = _list_reviewed_segments(session, *conditions)
    for segment in segments:
        clip_path = output_directory / f"{segment.id}.flac"
        _write_clip(workspace, segment.recording, get_span(segment), clip_path)
        entries.append(
            ManifestEntry(
                audio_path=clip_path,
                source_location=segment.key,
                text=segment.text,
                id=segment.key,
                language=language,
                defined_language=language_rules,
                speaker=qualify_speaker(segment.speaker, segment.recording.content_hash),
            )
        )
    return entries


class _DatasetWriter:
    """Writes clips and manifests to `directory`, and counts the clips whose audio cannot be read."""

    def __init__(
        self,
        workspace: Workspace,
        directory: Path,
        recordings: Iterable[Recording],
        on_progress: ProgressCallback,
    ) -> None:
        self.hasher = hashlib.sha256()  # of the reviewed clips only
        self._workspace = workspace
        self._directory = directory
        self._recordings = {recording.id: recording for recording in recordings}
        self._on_progress = on_progress
        self._requested_recording_ids: set[int] = set()
        self._omitted_clip_counts: Counter[str] = Counter()  # by error message

    def write_split(self, split: Split, segments: Iterable[Segment]) -> list[Segment]:
        """Write those of `segments` that are in `split`, and return the ones that were written."""
        split_segments = [segment for segment in segments if segment.split == split]
        rows: list[Mapping[str, object]] = []
        written_segments = []
        for clip_number, segment in enumerate(split_segments, start=1):
            row = _build_manifest_row(segment, split)
            waveform = self._write_readable_clip(
                segment.recording_id, get_span(segment), row["audio_filepath"]
            )
            if waveform is not None:
                rows.append({**row, **self._locate_clip(segment.recording_id, segment.start)})
                written_segments.append(segment)
                self.hasher.update(_encode_json_line(row))
                self.hasher.update(convert_to_pcm16(waveform).astype("<i2").tobytes())
            self._on_progress(ProgressEvent(ProgressStage.EXPORTING, clip_number, len(split_segments), split))
        _write_manifests(self._directory, split, rows)
        return written_segments

    def write_unlabeled_clips(self, clips: Sequence[UnlabeledClip]) -> list[UnlabeledClip]:
        """Write `clips` and their manifest, and return the ones that were written."""
        written_clips = []
        with (self._directory / f"{UNLABELED_NAME}.jsonl").open("wb") as manifest_file:
            for index, clip in enumerate(clips):
                path = f"audio/{UNLABELED_NAME}/{index // UNLABELED_CLIPS_PER_DIRECTORY}/{clip.key}.flac"
                if self._write_readable_clip(clip.recording_id, clip.span, path) is not None:
                    row = {
                        "audio_filepath": path,
                        "duration": to_seconds(clip.span.sample_count),
                        "id": clip.key,
                        "language": clip.language,
                        "speaker": qualify_speaker(
                            clip.speaker, self._recordings[clip.recording_id].content_hash
                        ),
                        **self._locate_clip(clip.recording_id, clip.span.start),
                    }
                    manifest_file.write(_encode_json_line(row))
                    written_clips.append(clip)
                self._on_progress(
                    ProgressEvent(ProgressStage.EXPORTING, index + 1, len(clips), UNLABELED_NAME)
                )
        return written_clips

    def list_errors(self) -> list[str]:
        """Return one message for each recording whose clips were omitted."""
        return [f"{message} Clips omitted: {count}." for message, count in self._omitted_clip_counts.items()]

    def require_recordings_undeleted(self) -> None:
        """Raise EarmarkError if an exported recording was deleted, as its clips must not outlive it."""
        with self._workspace.database.read() as session:
            if self._requested_recording_ids.difference(session.scalars(select(Recording.id))):
                raise EarmarkError("A recording was deleted during the export. Export again.")

    def _locate_clip(self, recording_id: int, start: int) -> _ClipSource:
        return _ClipSource(
            recording=self._recordings[recording_id].display_name,
            recording_id=recording_id,
            recording_offset=to_seconds(start),
        )

    def _write_readable_clip(self, recording_id: int, span: Span, relative_path: str) -> Waveform | None:
        self._requested_recording_ids.add(recording_id)
        recording = self._recordings[recording_id]
        try:
            return _write_clip(self._workspace, recording, span, self._directory / relative_path)
        except AudioError as error:
            self._omitted_clip_counts[str(error)] += 1
            return None


def _list_reviewed_segments(session: Session, *conditions: ColumnElement[bool]) -> Sequence[Segment]:
    query = (
        select(Segment)
        .where(Segment.status.in_(REVIEWED_STATUSES), *conditions)
        .options(joinedload(Segment.recording))
        .order_by(Segment.recording_id, Segment.start)
    )
    return session.scalars(query).all()


def _write_clip(workspace: Workspace, recording: Recording, span: Span, clip_path: Path) -> Waveform:
    waveform = workspace.audio_store.read_recording_clip(recording, span)
    clip_path.parent.mkdir(parents=True, exist_ok=True)
    clip_path.write_bytes(encode_flac(waveform))
    return waveform


def _build_manifest_row(segment: Segment, split: Split) -> _ManifestRow:
    return _ManifestRow(
        audio_filepath=f"audio/{split}/{segment.key}.flac",
        duration=to_seconds(get_span(segment).sample_count),
        text=segment.text.strip(),
        id=segment.key,
        language=segment.language,
        speaker=qualify_speaker(segment.speaker, segment.recording.content_hash),
        split=split,
    )


def _write_manifests(directory: Path, split: Split, rows: Sequence[Mapping[str, object]]) -> None:
    """Write the NeMo manifest of `split`, and the metadata.jsonl that `datasets` reads beside its clips."""
    (directory / f"{split}.jsonl").write_bytes(b"".join(map(_encode_json_line, rows)))
    if rows:
        metadata_lines = [_encode_json_line(_convert_to_audiofolder_row(row)) for row in rows]
        (directory / "audio" / split / "metadata.jsonl").write_bytes(b"".join(metadata_lines))


def _convert_to_audiofolder_row(row: Mapping[str, object]) -> dict[str, object]:
    # `datasets` rejects a column that is null throughout one split and a string in another.
    columns = {name: "" if value is None else value for name, value in row.items()}
    del columns["audio_filepath"]
    return {"file_name": Path(str(row["audio_filepath"])).name, **columns}


def _encode_json_line(row: Mapping[str, object]) -> bytes:
    return (json.dumps(row, ensure_ascii=False).translate(_LINE_BREAK_ESCAPES) + "\n").encode()


def _count_test_clips_by_draft_model(
    workspace: Workspace, *conditions: ColumnElement[bool]
) -> dict[str, int]:
    """Count the test clips that were corrected from each model's drafts, by checkpoint ID."""
    query = (
        select(Revision.model, func.count(Segment.id.distinct()))
        .join(Segment)
        .where(Segment.split == Split.TEST, Segment.status.in_(REVIEWED_STATUSES), *conditions)
        .group_by(Revision.model)
    )
    with workspace.database.read() as session:
        model_counts = session.execute(query).all()
    clip_counts = {}
    for model, clip_count in model_counts:
        if model is None or model == IMPORTED_MODEL:
            continue
        try:
            clip_counts[get_checkpoint_id(workspace.catalog.resolve_model(model))] = clip_count
        except ModelError as error:  # for example, the model's directory has been deleted
            logger.warning("The export omits draft model %s from test_drafted_by: %s", model, error)
    return clip_counts


def _summarize_dataset(
    segments_by_split: Mapping[Split, Sequence[Segment]], content_hash: str, test_draft_counts: dict[str, int]
) -> DatasetSummary:
    train_speakers = {get_speaker_identity(segment.speaker) for segment in segments_by_split[Split.TRAIN]} - {
        None
    }
    test_segments = segments_by_split[Split.TEST]
    return DatasetSummary(
        content_hash=content_hash,
        languages=sorted(
            {segment.language for segments in segments_by_split.values() for segment in segments}
        ),
        clip_counts={split: len(segments) for split, segments in segments_by_split.items()},
        duration_seconds={split: _sum_seconds(segments) for split, segments in segments_by_split.items()},
        test_seconds_from_train_speakers=_sum_seconds(
            segment for segment in test_segments if segment.speaker in train_speakers
        ),
        test_seconds_from_unknown_speakers=_sum_seconds(
            segment for segment in test_segments if get_speaker_identity(segment.speaker) is None
        ),
        test_draft_counts=test_draft_counts,
    )


def _sum_seconds(segments: Iterable[Segment]) -> float:
    return to_seconds(sum(get_span(segment).sample_count for segment in segments))
