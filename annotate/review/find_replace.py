"""Find and replace across one language. Only text changes, so an unreviewed draft stays unreviewed."""

import uuid
from dataclasses import dataclass

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from annotate.corpus.segments import append_revision
from annotate.review.text_matching import TextMatcher
from annotate.review.undo import find_effective_revision, revert_revision
from annotate.workspace import Workspace
from earmark.errors import EarmarkError
from earmark.languages.definitions import LanguageRegistry
from storage.tables import DECIDED_STATUSES, Revision, RevisionAction, Segment, SegmentStatus

MAX_PREVIEW_EXAMPLES = 50
MAX_ADDED_CHARACTERS = 5000  # per segment


@dataclass(frozen=True)
class Replacement:
    """Text to find, as TextMatcher does, and its literal replacement."""

    language: str
    find: str
    replace: str
    whole_words: bool = True


@dataclass(frozen=True)
class ReplacementExample:
    """One segment that a replacement would change."""

    segment_id: int
    text_before: str
    text_after: str
    is_draft: bool


@dataclass(frozen=True)
class ReplacementPreview:
    """The number of segments that a replacement would change, and the first of them."""

    segment_count: int
    examples: list[ReplacementExample]


@dataclass(frozen=True)
class ReplacementResult:
    """An applied replacement. `batch_id` identifies it to undo_replacement."""

    batch_id: str
    segment_count: int


@dataclass(frozen=True)
class ReplacementUndoResult:
    """An undone replacement. `skipped_count` segments had changed since, and were not restored."""

    restored_count: int
    skipped_count: int


def preview_replacement(workspace: Workspace, replacement: Replacement) -> ReplacementPreview:
    """Report what `replacement` would change, without changing anything."""
    with workspace.database.read() as session:
        changes = _compute_changes(session, replacement, workspace.languages)
    examples = [
        ReplacementExample(
            segment.id, segment.text, text, is_draft=segment.status == SegmentStatus.UNREVIEWED
        )
        for segment, text in changes[:MAX_PREVIEW_EXAMPLES]
    ]
    return ReplacementPreview(len(changes), examples)


def apply_replacement(workspace: Workspace, reviewer: str, replacement: Replacement) -> ReplacementResult:
    """Append a revision by `reviewer` to every segment that `replacement` changes."""
    batch_id = uuid.uuid4().hex
    with workspace.database.write() as session:
        changes = _compute_changes(session, replacement, workspace.languages)
        for segment, text in changes:
            append_revision(
                session,
                segment,
                text,
                segment.status,
                action=RevisionAction.REPLACE,
                reviewer=reviewer,
                batch_id=batch_id,
            )
    return ReplacementResult(batch_id, len(changes))


def undo_replacement(workspace: Workspace, reviewer: str, batch_id: str) -> ReplacementUndoResult:
    """Restore the text that the replacement `batch_id` changed, except in segments edited since."""
    query = (
        select(Revision, Segment)
        .join(Segment)
        .where(Revision.batch_id == batch_id, Revision.action == RevisionAction.REPLACE)
    )
    restored_count = 0
    with workspace.database.write() as session:
        rows = session.execute(query).all()
        for revision, segment in rows:
            is_superseded = segment.status == SegmentStatus.SUPERSEDED
            if is_superseded or find_effective_revision(session, segment) is not revision:
                continue
            if segment.text != revision.text:
                continue  # a new draft has replaced the text
            revert_revision(session, segment, revision, reviewer=reviewer, action=RevisionAction.UNDO_REPLACE)
            restored_count += 1
    return ReplacementUndoResult(restored_count, skipped_count=len(rows) - restored_count)


def _compute_changes(
    session: Session, replacement: Replacement, languages: LanguageRegistry
) -> list[tuple[Segment, str]]:
    """Return each segment that `replacement` changes, with its new text. No text becomes empty."""
    if not replacement.find:
        raise EarmarkError("Type the text to find.")
    language = languages.load_language(replacement.language)
    matcher = TextMatcher(replacement.find, language, whole_words=replacement.whole_words)
    if matcher.search_text:
        match_position = func.instr(Segment.search_text, matcher.search_text)
    else:
        match_position = func.instr(Segment.text, replacement.find)  # it has only punctuation
    query = select(Segment).where(
        Segment.language == replacement.language,
        Segment.status.in_((SegmentStatus.UNREVIEWED, *DECIDED_STATUSES)),
        match_position > 0,
    )
    changes = []
    for segment in session.scalars(query.order_by(Segment.id)).all():
        text = _replace_matches(segment.text, matcher.find_matches(segment.text), replacement)
        if text != segment.text and text.strip():
            changes.append((segment, text))
    return changes


def _replace_matches(text: str, matches: list[slice], replacement: Replacement) -> str:
    added_character_count = sum(len(replacement.replace) - len(text[match]) for match in matches)
    if added_character_count > MAX_ADDED_CHARACTERS:
        raise EarmarkError(
            f"This replacement would add over {MAX_ADDED_CHARACTERS:,} characters to one segment."
        )
    for match in reversed(matches):
        text = text[: match.start] + _match_case(replacement, text[match]) + text[match.stop :]
    return " ".join(text.split()) if matches and not replacement.replace else text


def _match_case(replacement: Replacement, matched_text: str) -> str:
    """Return the new text, with the capitals of `matched_text` if both inputs were typed in lowercase."""
    text = replacement.replace
    if not (replacement.find.islower() and text.islower()):
        return text
    if matched_text.isupper() and len(matched_text) > 1:
        return text.upper()
    return text[0].upper() + text[1:] if matched_text[0].isupper() else text
