"""RPC handlers of the Review tab."""

import base64
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated

from pydantic import Field

from annotate.corpus.recordings import read_clip_flac
from annotate.corpus.segments import Direction
from annotate.jobs import draft_requests
from annotate.review import boundaries, enqueue, find_replace, queue, views
from annotate.review import submissions as submission_service
from annotate.review.boundaries import BoundaryEditResult, SegmentEdit
from annotate.review.find_replace import (
    Replacement,
    ReplacementPreview,
    ReplacementResult,
    ReplacementUndoResult,
)
from annotate.review.queue import LeaseRequest, LeaseResult, OpenedSegment
from annotate.review.statistics import get_review_totals
from annotate.review.submissions import MalformedSubmission, ReviewSubmission, SubmissionResult
from annotate.review.views import RevisionView
from annotate.training.model_registry import get_default_model
from annotate.workspace import Workspace
from demo.api.rpc import ModelName, ReviewerName, rpc_endpoint
from demo.auth.permissions import Role
from demo.auth.principal import Principal
from earmark.audio.samples import Span
from earmark.errors import EarmarkError

OutboxRecord = Annotated[ReviewSubmission | MalformedSubmission, Field(union_mode="left_to_right")]


class RoleName(StrEnum):
    """A role that can open the page."""

    VISITOR = "visitor"
    REVIEWER = "reviewer"
    ADMIN = "admin"


@dataclass(frozen=True)
class ReviewLanguage:
    """What the editor needs to know about a language."""

    name: str
    has_word_spaces: bool
    is_right_to_left: bool
    special_characters: str
    verbalizes_numbers: bool
    unreviewed_count: int
    draft_models: list[str]  # the language's default first


@dataclass(frozen=True)
class ReviewOverview:
    """The reviewer's identity, and the languages in review by code."""

    reviewer: str | None  # the login; None if the reviewer types a name
    role: RoleName
    languages: dict[str, ReviewLanguage]


@rpc_endpoint(role=Role.VISITOR)
def get_review_overview(principal: Principal) -> ReviewOverview:
    """Return the principal's identity and the languages that have segments in review."""
    workspace = principal.workspace
    languages = {
        code: _describe_language(workspace, code, totals.unreviewed_count)
        for code, totals in get_review_totals(workspace).items()
    }
    return ReviewOverview(principal.reviewer_login, RoleName[principal.role.name], languages)


def _describe_language(workspace: Workspace, code: str, unreviewed_count: int) -> ReviewLanguage:
    language = workspace.languages.load_language_or_default(code)
    model_names = [
        get_default_model(workspace, code),
        *workspace.catalog.list_models_for_language(code),
        *workspace.catalog.list_catalog_models(),
    ]
    return ReviewLanguage(
        name=language.name,
        has_word_spaces=language.has_word_spaces,
        is_right_to_left=language.is_right_to_left,
        special_characters=language.special_characters,
        verbalizes_numbers=language.verbalizes_numbers,
        unreviewed_count=unreviewed_count,
        draft_models=[name for name in dict.fromkeys(model_names) if name],
    )


@rpc_endpoint(role=Role.VISITOR)
def send_to_review(principal: Principal, recording_id: int, model: ModelName | None, language: str) -> int:
    """Add a recording to the review queue with the drafts of `model`; return its pending segment count."""
    return enqueue.send_to_review(principal.workspace, recording_id, model, language)


@rpc_endpoint(role=Role.VISITOR)
def lease_segments(principal: Principal, reviewer: ReviewerName, request: LeaseRequest) -> LeaseResult:
    """Renew the client's leases, and lease its next segments."""
    return queue.lease_segments(principal.workspace, reviewer, request)


@rpc_endpoint(role=Role.VISITOR)
def open_segment(principal: Principal, segment_id: int, client_id: str) -> OpenedSegment:
    """Return one segment, and lease it to `client_id` unless another client holds it."""
    return queue.open_segment(principal.workspace, segment_id, client_id)


@rpc_endpoint(role=Role.VISITOR)
def list_revisions(principal: Principal, segment_id: int) -> list[RevisionView]:
    """Return a segment's revisions, newest first."""
    return views.list_revisions(principal.workspace, segment_id)


@rpc_endpoint(role=Role.VISITOR)
def read_clip(principal: Principal, recording_id: int, span: Span) -> str:
    """Return `span` of a recording, in samples, as base64-encoded FLAC."""
    return base64.b64encode(read_clip_flac(principal.workspace, recording_id, span)).decode()


@rpc_endpoint(role=Role.VISITOR, durable=True, idempotent=True)
def submit_reviews(
    principal: Principal, reviewer: ReviewerName, submissions: list[OutboxRecord]
) -> list[SubmissionResult]:
    """Save `submissions`, and return a result for each in the same order."""
    # A visitor's workspace would reject these permanently. After an error, the browser sends them again.
    has_login = any(isinstance(record, ReviewSubmission) and record.login for record in submissions)
    if principal.is_visitor and has_login:
        raise EarmarkError("Your sign-in has ended. Sign in again.")
    return submission_service.submit_reviews(principal.workspace, reviewer, submissions)


@rpc_endpoint(role=Role.VISITOR, durable=True)
def split_segment(
    principal: Principal, reviewer: ReviewerName, edit: SegmentEdit, split_sample: int, second_text: str
) -> BoundaryEditResult:
    """Split a segment at `split_sample`, and return the two new segments."""
    return boundaries.split_segment(principal.workspace, reviewer, edit, split_sample, second_text)


@rpc_endpoint(role=Role.VISITOR, durable=True)
def merge_segments(
    principal: Principal,
    reviewer: ReviewerName,
    edit: SegmentEdit,
    direction: Direction,
    neighbor_text: str | None = None,
) -> BoundaryEditResult:
    """Merge a segment with its neighbor, whose unsaved text is `neighbor_text`; return the new segment."""
    return boundaries.merge_segments(principal.workspace, reviewer, edit, direction, neighbor_text)


@rpc_endpoint(role=Role.VISITOR, durable=True)
def resize_segment(
    principal: Principal, reviewer: ReviewerName, edit: SegmentEdit, span: Span
) -> BoundaryEditResult:
    """Move a segment's boundaries to `span`, in samples, and return the new segment."""
    return boundaries.resize_segment(principal.workspace, reviewer, edit, span)


@rpc_endpoint(role=Role.VISITOR, durable=True)
def undo_boundary_edit(
    principal: Principal, reviewer: ReviewerName, edit_id: str, client_id: str
) -> BoundaryEditResult:
    """Undo the split, merge or resize `edit_id`, and return the restored segments."""
    return boundaries.undo_boundary_edit(principal.workspace, reviewer, edit_id, client_id)


@rpc_endpoint(role=Role.VISITOR)
def preview_replacement(principal: Principal, replacement: Replacement) -> ReplacementPreview:
    """Return the changes that `replacement` would make."""
    return find_replace.preview_replacement(principal.workspace, replacement)


@rpc_endpoint(role=Role.VISITOR, durable=True)
def apply_replacement(
    principal: Principal, reviewer: ReviewerName, replacement: Replacement
) -> ReplacementResult:
    """Apply `replacement` to every matching segment of its language."""
    return find_replace.apply_replacement(principal.workspace, reviewer, replacement)


@rpc_endpoint(role=Role.VISITOR, durable=True)
def undo_replacement(principal: Principal, reviewer: ReviewerName, batch_id: str) -> ReplacementUndoResult:
    """Undo the replacement `batch_id` in the segments that have not changed since."""
    return find_replace.undo_replacement(principal.workspace, reviewer, batch_id)


@rpc_endpoint(role=Role.REVIEWER)
def draft_waiting_segments(principal: Principal, language: str, model: ModelName | None) -> None:
    """Transcribe the segments that await a draft with `model`; if it is None, queue them without drafts."""
    draft_requests.draft_waiting_segments(principal.workspace, language, model)


@rpc_endpoint(role=Role.REVIEWER)
def list_glossary_terms(principal: Principal, language: str) -> list[str]:
    """Return the glossary of `language`."""
    return principal.workspace.glossary_store.list_terms(language)


@rpc_endpoint(role=Role.REVIEWER)
def update_glossary(
    principal: Principal, language: str, added_terms: list[str], removed_terms: list[str]
) -> list[str]:
    """Change the glossary of `language`, and return its terms."""
    return principal.workspace.glossary_store.update_terms(language, added_terms, removed_terms)
