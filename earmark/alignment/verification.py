"""Deciding whether the speech of an aligned segment confirms its text."""

from collections.abc import Sequence
from statistics import median

from earmark.alignment.timed_words import TimedWord
from earmark.formats.alignment_issues import AlignmentIssue

# An error rate is a cost per letter. The limits rise with the model's typical rate on the recording.
MAX_TYPICAL_ERROR_RATE = 0.2  # so that a mostly wrong transcript cannot raise them further
MAX_EXCESS_ERROR_RATE = 0.15  # of a whole segment, above the typical rate
LOCAL_ERROR_RATE_ALLOWANCE = 0.1  # above the typical rate; errors beyond it accumulate from word to word
MAX_LOCAL_EXCESS_COST = 3.0
MAX_UNVERIFIED_FRACTION = 0.5  # of a segment's letters


def estimate_typical_error_rate(groups: Sequence[Sequence[TimedWord]]) -> float:
    """Return the median error rate of those `groups` of words that were aligned without a gap."""
    rates = [_compute_error_rate(words) for words in groups if not any(word.issue for word in words)]
    return min(median(rates), MAX_TYPICAL_ERROR_RATE) if rates else 0.0


def find_issue(words: Sequence[TimedWord], typical_error_rate: float) -> AlignmentIssue | None:
    """Return why the segment that consists of `words` needs review, or None if the speech confirms it."""
    issues = {word.issue for word in words if word.issue}
    if not any(word.source for word in words):
        return AlignmentIssue.MISSING_TEXT
    if issues == {AlignmentIssue.UNSPOKEN_TEXT}:
        return AlignmentIssue.UNSPOKEN_TEXT
    verified_count = sum(word.verified_letter_count for word in words)
    unverified_count = sum(word.unverified_letter_count for word in words)
    if verified_count <= (1 - MAX_UNVERIFIED_FRACTION) * (verified_count + unverified_count):
        return AlignmentIssue.UNVERIFIED
    if (
        issues
        or _compute_error_rate(words) > typical_error_rate + MAX_EXCESS_ERROR_RATE
        or _find_max_excess_cost(words, typical_error_rate) > MAX_LOCAL_EXCESS_COST
    ):
        return AlignmentIssue.MISMATCH
    return None


def _compute_error_rate(words: Sequence[TimedWord]) -> float:
    return sum(word.cost for word in words) / max(1, sum(word.verified_letter_count for word in words))


def _find_max_excess_cost(words: Sequence[TimedWord], typical_error_rate: float) -> float:
    """Return the greatest cost above the allowance of any run of `words`, which reveals a local change."""
    allowed_rate = typical_error_rate + LOCAL_ERROR_RATE_ALLOWANCE
    max_excess = 0.0
    excess = 0.0
    for word in words:
        excess = max(0.0, excess + word.cost - allowed_rate * word.verified_letter_count)
        max_excess = max(max_excess, excess)
    return max_excess
