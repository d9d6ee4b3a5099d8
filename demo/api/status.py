"""The documented JSON form of review progress, shared by /status and `earmark status --json`."""

from pydantic import BaseModel

from annotate.review.statistics import get_review_totals
from annotate.workspace import Workspace
from earmark.formats.manifest import Split


class LanguageStatus(BaseModel):
    """A language's segment counts by status, and its reviewed audio by split."""

    waiting: int  # for a draft
    to_review: int
    reviewed: int
    flagged: int
    seconds: dict[Split, float]


def get_language_statuses(workspace: Workspace) -> dict[str, LanguageStatus]:
    """Return the status of each language in review, by code."""
    return {
        code: LanguageStatus(
            waiting=totals.awaiting_draft_count,
            to_review=totals.unreviewed_count,
            reviewed=totals.reviewed_count,
            flagged=totals.flagged_count,
            seconds=totals.reviewed_seconds,
        )
        for code, totals in get_review_totals(workspace).items()
    }
