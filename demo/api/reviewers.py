"""The RPC endpoint of the Progress tab's table of reviewers."""

from dataclasses import dataclass

from annotate.review.reviewer_progress import ReviewerProgress, compute_reviewer_progress, render_progress_csv
from demo.api.rpc import rpc_endpoint
from demo.auth.permissions import Role
from demo.auth.principal import Principal


@dataclass(frozen=True)
class ReviewerReport:
    """The table's rows, and the same rows as the content of a CSV file."""

    rows: list[ReviewerProgress]
    csv: str


@rpc_endpoint(role=Role.REVIEWER)
def get_reviewer_report(principal: Principal, language: str | None) -> ReviewerReport:
    """Return each reviewer's progress in the language code `language`, or in all languages if None."""
    rows = compute_reviewer_progress(principal.workspace, language)
    return ReviewerReport(rows, render_progress_csv(rows))
