"""Storing a call that has a different speaker on each channel as one recording per channel."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from annotate.corpus.channels import format_channel_number
from annotate.workspace import Workspace
from earmark.audio.calls import split_call
from earmark.audio.samples import Span
from earmark.audio.source import AudioSource, open_channel
from earmark.errors import AudioError
from earmark.formats.manifest import ManifestEntry
from earmark.utils.progress import ProgressCallback
from storage.tables import Recording

CALL_ID_HEX_DIGITS = 8


class ImportedChannel(NamedTuple):
    """One channel of a call. `entry` is that of the call, with this channel's speaker."""

    source: AudioSource
    spans: list[Span]
    entry: ManifestEntry


def split_imported_call(
    workspace: Workspace, source: AudioSource, entries: Sequence[ManifestEntry], on_progress: ProgressCallback
) -> list[ImportedChannel]:
    """Return the channels of `source` if it is a call, or an empty list if its downmix must be stored."""
    # Supplied text and times do not say to which channel they belong.
    is_annotated = any(entry.text or entry.offset_seconds is not None for entry in entries)
    if is_annotated or not source.has_independent_channels:
        return []
    with workspace.database.read() as session:
        # The same speech must not be stored twice, because it could enter two splits.
        if session.scalar(select(Recording.id).where(Recording.content_hash == source.content_hash)):
            return []
    entry = entries[0]
    # Splits are assigned by speaker name, so the speakers of different calls need different names.
    name = entry.speaker or f"call {source.content_hash[:CALL_ID_HEX_DIGITS]}"
    return [
        ImportedChannel(
            channel.source,
            channel.spans,
            replace(entry, speaker=name + format_channel_suffix(channel.source)),
        )
        for channel in split_call(source, on_progress=on_progress)
    ]


def compute_channel_hashes(source: AudioSource, on_progress: ProgressCallback) -> list[str]:
    """Return the content hashes under which the channels of `source` would be stored if it were a call."""
    if not source.has_independent_channels:
        return []
    return [open_channel(source, channel_index, on_progress).content_hash for channel_index in range(2)]


def require_call_not_stored(session: Session, content_hashes: Sequence[str]) -> None:
    """Raise AudioError if a recording has one of `content_hashes`: the other forms of a call's audio."""
    if not content_hashes:
        return
    query = select(Recording.display_name).where(Recording.content_hash.in_(content_hashes))
    if names := session.scalars(query.order_by(Recording.id)).all():
        listing = " and ".join(f"“{name}”" for name in names)
        raise AudioError(
            f"This call is already stored as {listing}, and a second copy could enter another split. "
            "Delete that audio in the Library, and import the call again."
        )


def format_channel_suffix(source: AudioSource) -> str:
    """Return the text that distinguishes the names of a call's channels, or "" for a downmix."""
    return "" if source.channel_index is None else format_channel_number(source.channel_index + 1)
