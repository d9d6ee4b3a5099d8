"""The significance test that compares a candidate model with a baseline on the same test clips."""

import math
from collections.abc import Sequence
from enum import StrEnum

from pydantic import Field

from earmark.evaluation.bootstrap import (
    MIN_BLOCK_SECONDS,
    MIN_RESAMPLING_GROUPS,
    ResamplingUnit,
    assign_resampling_groups,
    compute_confidence_interval,
)
from earmark.evaluation.evaluator import Evaluation
from earmark.evaluation.metrics import ErrorCounts, Metric, ResultModel

CER_FALLBACK_WER_THRESHOLD = 0.8  # above this WER nearly every word is wrong, and only CER shows progress
TEST_SPLIT_FRACTION = 0.2  # of the reviewed audio
MAX_TEST_SECONDS = 2 * 3600  # the test split stops growing at this duration


class ComparisonOutcome(StrEnum):
    """How the candidate performs relative to the baseline."""

    BETTER = "better"
    WORSE = "worse"
    INCONCLUSIVE = "inconclusive"


class ComparisonResult(ResultModel):
    """The result of a paired bootstrap. Error rates are fractions, or None without test clips."""

    metric: Metric
    baseline_error_rate: float | None = Field(default=None, alias="before")
    candidate_error_rate: float | None = Field(default=None, alias="after")
    # 95%, of the candidate's error rate minus the baseline's.
    confidence_interval: tuple[float, float] | None = Field(default=None, alias="interval")
    resampling_unit: ResamplingUnit | None = Field(default=None, alias="interval_over")
    outcome: ComparisonOutcome = Field(default=ComparisonOutcome.INCONCLUSIVE, alias="verdict")
    # Set if reviewing this much more audio would probably make the outcome conclusive.
    additional_review_minutes: int | None = Field(default=None, alias="review_minutes")


def format_comparison(result: ComparisonResult) -> str:
    """Describe `result` in English sentences, for reports and error messages."""
    sentences = [f"{result.outcome.capitalize()}."]
    if result.baseline_error_rate is None or result.candidate_error_rate is None:
        sentences.append("There are no test clips.")
    else:
        sentences.append(
            f"Test {result.metric.upper()} went from {result.baseline_error_rate:.1%} "
            f"to {result.candidate_error_rate:.1%}."
        )
    if result.confidence_interval is not None:
        lower_bound, upper_bound = result.confidence_interval
        sentences.append(
            f"The 95% confidence interval of the change is {100 * lower_bound:+.1f} "
            f"to {100 * upper_bound:+.1f} points."
        )
        if result.resampling_unit != ResamplingUnit.SPEAKERS:
            sentences.append(
                f"With fewer than {MIN_RESAMPLING_GROUPS} test speakers, it applies to these speakers only."
            )
    if result.additional_review_minutes:
        sentences.append(
            f"For a conclusive result, review about {result.additional_review_minutes} more minutes of audio."
        )
    return " ".join(sentences)


def compare_models(baseline: Evaluation, candidate: Evaluation, metric: Metric) -> ComparisonResult:
    """Test whether `candidate` differs from `baseline` in `metric`. Both must cover the same entries."""
    return run_paired_bootstrap(
        baseline.error_counts[metric],
        candidate.error_counts[metric],
        baseline.speakers,
        baseline.durations_seconds,
        metric,
    )


def create_untested_result(metric: Metric) -> ComparisonResult:
    """Return the inconclusive result for a dataset without test clips."""
    review_minutes = estimate_review_minutes(MIN_RESAMPLING_GROUPS * MIN_BLOCK_SECONDS)
    return ComparisonResult(metric=metric, additional_review_minutes=review_minutes)


def run_paired_bootstrap(
    baseline_counts: ErrorCounts,
    candidate_counts: ErrorCounts,
    speakers: Sequence[str | None],
    durations_seconds: Sequence[float],
    metric: Metric,
) -> ComparisonResult:
    """Compare two models on identical resamples. Every argument but `metric` has one element per clip."""
    resampling_unit, groups = assign_resampling_groups(speakers, durations_seconds)
    group_count = len(set(groups))
    test_seconds = sum(durations_seconds)
    if group_count < MIN_RESAMPLING_GROUPS:
        group_seconds = max(MIN_BLOCK_SECONDS, test_seconds / group_count)
        missing_seconds = (MIN_RESAMPLING_GROUPS - group_count) * group_seconds
        return ComparisonResult(
            metric=metric,
            baseline_error_rate=baseline_counts.rate,
            candidate_error_rate=candidate_counts.rate,
            additional_review_minutes=estimate_review_minutes(missing_seconds),
        )

    differences = candidate_counts.subtract_edits(baseline_counts)
    lower_bound, upper_bound = compute_confidence_interval(differences, groups)
    review_minutes = None
    if upper_bound < 0:
        outcome = ComparisonOutcome.BETTER
    elif lower_bound > 0:
        outcome = ComparisonOutcome.WORSE
    else:
        outcome = ComparisonOutcome.INCONCLUSIVE
        improvement = baseline_counts.rate - candidate_counts.rate
        review_minutes = _estimate_minutes_to_significance(improvement, upper_bound, test_seconds)
    return ComparisonResult(
        metric=metric,
        baseline_error_rate=baseline_counts.rate,
        candidate_error_rate=candidate_counts.rate,
        confidence_interval=(lower_bound, upper_bound),
        resampling_unit=resampling_unit,
        outcome=outcome,
        additional_review_minutes=review_minutes,
    )


def estimate_review_minutes(test_seconds: float) -> int:
    """Return the minutes of audio to review in order to add `test_seconds` to the test split."""
    return max(1, math.ceil(test_seconds / TEST_SPLIT_FRACTION / 60))


def _estimate_minutes_to_significance(
    improvement: float, upper_bound: float, test_seconds: float
) -> int | None:
    """Return the review minutes that would make `improvement` significant, or None if unreachable."""
    if improvement <= 0:
        return None
    # The interval's half-width is inversely proportional to the square root of the test duration.
    half_width = upper_bound + improvement
    required_seconds = test_seconds * (half_width / improvement) ** 2
    if required_seconds >= MAX_TEST_SECONDS:
        return None
    return estimate_review_minutes(required_seconds - test_seconds)
