"""Writing an entry's text, speaker and language to a segment, without overwriting reviewers' work."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from annotate.corpus.drafts import apply_preferred_draft
from annotate.corpus.segments import (
    IMPORTED_MODEL,
    IMPORTED_REVIEWER,
    append_revision,
    prefer_draft_model,
    set_segment_text,
)
from annotate.corpus.status import set_segment_status
from annotate.ingestion.results import IngestionResult
from earmark.formats.manifest import ManifestEntry
from storage.tables import Draft, Revision, RevisionAction, Segment, SegmentStatus

DUPLICATE_CAUSE = "an earlier row of this import has the same audio, and was kept"
CORRECTED_CAUSE = "its audio already has corrected text, which was kept. Only corrected text replaces it"


@dataclass
class ImportState:
    """What all files of one import share."""

    reviewed: bool  # text is stored as corrections, and otherwise as drafts
    # Segments that have their text from this import. A later row with the same audio must not replace it.
    claimed_segment_ids: set[int] = field(default_factory=set)


class SegmentUpdater:
    """Applies entries to segments, and records each outcome in `result`."""

    def __init__(self, session: Session, state: ImportState, result: IngestionResult) -> None:
        self._session = session
        self._state = state
        self._result = result
        self._revisions: dict[int, list[Revision]] = defaultdict(list)  # by segment ID

    def load_revisions(self, condition: ColumnElement[bool]) -> None:
        """Load the history of the stored segments that match `condition`, before they are updated."""
        for revision in self._session.scalars(select(Revision).join(Segment).where(condition)):
            self._revisions[revision.segment_id].append(revision)

    def is_edited(self, segment: Segment) -> bool:
        """Return whether a reviewer has saved any change to `segment`."""
        return any(revision.action != RevisionAction.IMPORT for revision in self._revisions[segment.id])

    def find_protection(self, segment: Segment) -> str | None:
        """Return why this import must not replace the text or the boundaries of `segment`, if it must not."""
        if segment.id in self._state.claimed_segment_ids:
            return DUPLICATE_CAUSE
        if self.is_edited(segment):
            return "a reviewer has worked on its audio, and that work was kept"
        if segment.status == SegmentStatus.SUPERSEDED:
            return "its audio now belongs to other segments, whose text was kept"
        if segment.version is not None and not self._state.reviewed:
            return CORRECTED_CAUSE
        return None

    def has_stored_text(self, segment: Segment, entry: ManifestEntry) -> bool:
        """Return whether importing the text of `entry` would add nothing to the history of `segment`."""
        text = entry.text or ""
        is_correction = any(
            revision.text.strip() == text and revision.status != SegmentStatus.UNREVIEWED
            for revision in self._revisions[segment.id]
        )
        draft = find_imported_draft(segment)
        return is_correction or (not self._is_reviewed(entry) and draft is not None and draft.text == text)

    def update_segment(self, segment: Segment, entry: ManifestEntry) -> None:
        """Update the stored `segment` from `entry`, which has the same boundaries."""
        self.check_split(segment, entry)
        protection = self.find_protection(segment)
        if entry.alignment_issue and segment.version is not None:
            protection = protection or CORRECTED_CAUSE
        is_known_text = protection != DUPLICATE_CAUSE and self.has_stored_text(segment, entry)
        if entry.text and protection and not is_known_text:
            self._result.skip_entry(entry, protection)
            return
        has_new_text = bool(entry.text) and not protection and not self._is_current_text(segment, entry)
        metadata_changes = list_metadata_changes(segment, entry)
        if protection and metadata_changes and (self.is_edited(segment) or not _is_active(segment)):
            self._result.skip_entry(entry, f"its {' and '.join(metadata_changes)} differs, but {protection}")
            return
        changes = metadata_changes.copy()
        if metadata_changes:
            _store_metadata(segment, entry)
        if has_new_text:
            changes.insert(0, "review status" if get_imported_text(segment) == entry.text else "text")
            self.store_text(segment, entry)
        if not protection and (entry.words or entry.alignment_issue):
            segment.alignment_issue = entry.alignment_issue
        if entry.text:
            self._state.claimed_segment_ids.add(segment.id)
        self.record_changes(entry, changes)

    def record_changes(self, entry: ManifestEntry, changes: Sequence[str]) -> None:
        """Count one segment as changed in the properties that `changes` names, or as unchanged."""
        if changes:
            self._result.changed_segment_count += 1
            self._result.add_warning(entry, f"updated the stored segment's {', '.join(changes)}")
        else:
            self._result.unchanged_segment_count += 1

    def check_split(self, segment: Segment, entry: ManifestEntry) -> None:
        """Warn if `entry` names a split other than that of `segment`."""
        if entry.split and segment.split not in (None, entry.split):
            self._result.add_warning(entry, f"its audio is already in {segment.split}, and stays there")

    def store_text(self, segment: Segment, entry: ManifestEntry) -> None:
        """Store the text of `entry` as a correction or a draft of `segment`, which must have an ID."""
        assert entry.text
        self._state.claimed_segment_ids.add(segment.id)
        segment.alignment_issue = entry.alignment_issue
        if entry.words or not self._is_reviewed(entry):  # a correction's word times come from a draft
            self._store_draft(segment, entry)
        if self._is_reviewed(entry):
            append_revision(
                self._session,
                segment,
                entry.text,
                SegmentStatus.CORRECTED,
                action=RevisionAction.IMPORT,
                reviewer=IMPORTED_REVIEWER,
            )
            segment.corrected_by = IMPORTED_REVIEWER

    def _is_reviewed(self, entry: ManifestEntry) -> bool:
        """Return whether the text of `entry` is a correction. Text that alignment distrusts never is."""
        return self._state.reviewed and entry.alignment_issue is None

    def _store_draft(self, segment: Segment, entry: ManifestEntry) -> None:
        if previous_draft := find_imported_draft(segment):
            self._session.delete(previous_draft)
            self._session.flush()  # before the insert, because a segment has one draft per model
            self._session.expire(segment, ["drafts"])
        segment.drafts.append(
            Draft(
                model=IMPORTED_MODEL,
                language=segment.language,
                model_languages=[],
                text=entry.text,
                words=list(entry.words),
            )
        )
        prefer_draft_model(segment.recording, IMPORTED_MODEL)
        apply_preferred_draft(segment)

    def _is_current_text(self, segment: Segment, entry: ManifestEntry) -> bool:
        is_correction = segment.version is not None
        return get_imported_text(segment) == entry.text and is_correction == self._is_reviewed(entry)


def find_imported_draft(segment: Segment) -> Draft | None:
    """Return the draft of `segment` that an import supplied, if there is one."""
    return next((draft for draft in segment.drafts if draft.model == IMPORTED_MODEL), None)


def get_imported_text(segment: Segment) -> str | None:
    """Return the latest revision's text, or else the imported draft's, or None if only models wrote text."""
    if segment.version is not None:
        return segment.text.strip()
    draft = find_imported_draft(segment)
    return draft.text if draft else None


def list_metadata_changes(segment: Segment, entry: ManifestEntry) -> list[str]:
    """Name the properties of `segment` for which `entry` gives another value."""
    changes = []
    if entry.speaker and entry.speaker != segment.speaker:
        changes.append("speaker")
    if entry.language and entry.language != segment.language:
        changes.append("language")
    return changes


def _is_active(segment: Segment) -> bool:
    return segment.status != SegmentStatus.SUPERSEDED


def _store_metadata(segment: Segment, entry: ManifestEntry) -> None:
    segment.speaker = entry.speaker or segment.speaker
    if entry.language and entry.language != segment.language:
        segment.language = entry.language
        set_segment_text(segment, segment.text)  # the search text depends on the language
        if segment.status == SegmentStatus.UNREVIEWED and not segment.drafts and segment.version is None:
            set_segment_status(segment, SegmentStatus.AWAITING_DRAFT)  # this language may have a model
