"""Repair of missing or damaged stored audio from a file that is imported again."""

from sqlalchemy import select

from annotate.corpus.segments import get_span
from annotate.workspace import Workspace
from earmark.audio.source import AudioSource
from earmark.utils.progress import ProgressCallback
from storage.audio_store import is_audio_intact
from storage.tables import Recording, Segment


def find_recording_to_repair(workspace: Workspace, exported_segment: Segment) -> Recording | None:
    """Return the recording of `exported_segment` if it needs repair and the exported clip is all of it."""
    recording = exported_segment.recording
    is_whole_recording = get_span(exported_segment).sample_count == recording.sample_count
    return recording if is_whole_recording and not _is_stored_intact(workspace, recording) else None


def repair_stored_audio(
    workspace: Workspace,
    source: AudioSource,
    exported_recording: Recording | None,
    on_progress: ProgressCallback,
) -> str | None:
    """Rewrite the stored audio of `source` if it is missing or damaged, and then return a message.

    `exported_recording` is the recording that `source` was exported from, whose content hash may differ.
    """
    with workspace.database.read() as session:
        recording = session.scalar(select(Recording).where(Recording.content_hash == source.content_hash))
    recording = recording or exported_recording
    if recording is None or recording.sample_count != source.sample_count:
        return None
    if _is_stored_intact(workspace, recording):
        return None
    blocks = source.iter_blocks(on_progress)
    workspace.audio_store.replace_audio(recording.file_name, blocks, source.peak_amplitude)
    return f"The stored audio of “{recording.display_name}” was missing or damaged, and has been repaired."


def _is_stored_intact(workspace: Workspace, recording: Recording) -> bool:
    return is_audio_intact(workspace.audio_store.directory / recording.file_name, recording.sample_count)
