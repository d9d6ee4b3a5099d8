import numpy as np
import pytest

from earmark.evaluation.bootstrap import MIN_RESAMPLING_GROUPS, compute_confidence_interval
from earmark.evaluation.comparison import ComparisonOutcome, format_comparison, run_paired_bootstrap
from earmark.evaluation.metrics import ErrorCounts, Metric

WORDS_PER_SECOND = 2.5
CLIPS_PER_BLOCK = 6
TRIAL_COUNT = 400


def simulate_comparison(generator, speaker_count, relative_improvement=0.0, clip_count=240):
    """Compare two simulated models whose errors are correlated within blocks and, if many, speakers."""
    speaker_indices = np.arange(clip_count) * speaker_count // clip_count
    word_counts = generator.integers(4, 20, clip_count)
    mean_rates = generator.uniform(0.1, 0.4, speaker_count)[speaker_indices]
    block_effects = generator.normal(0, 0.2, clip_count // CLIPS_PER_BLOCK).repeat(CLIPS_PER_BLOCK)
    speaker_deviation = 0.2 if speaker_count >= MIN_RESAMPLING_GROUPS else 0.0
    effects = block_effects + generator.normal(0, speaker_deviation, speaker_count)[speaker_indices]

    def sample_error_counts(rates):
        return ErrorCounts(generator.binomial(word_counts, rates.clip(0, 1)), word_counts)

    baseline_counts = sample_error_counts(mean_rates * (1 + effects))
    candidate_counts = sample_error_counts(mean_rates * (1 - effects) * (1 - relative_improvement))
    speakers = [str(index) for index in speaker_indices]
    return run_paired_bootstrap(
        baseline_counts, candidate_counts, speakers, word_counts / WORDS_PER_SECOND, Metric.WER
    )


@pytest.mark.parametrize("speaker_count", [1, 2, 3, 6, 20])
def test_false_positive_rate_is_within_the_significance_level(speaker_count):
    generator = np.random.default_rng(speaker_count)
    results = [simulate_comparison(generator, speaker_count) for _ in range(TRIAL_COUNT)]
    assert sum(result.outcome == ComparisonOutcome.BETTER for result in results) <= TRIAL_COUNT * 0.05
    assert ("these speakers only" in format_comparison(results[0])) == (speaker_count < 10)


@pytest.mark.parametrize(
    ("relative_improvement", "expected_outcome"),
    [(0.45, ComparisonOutcome.BETTER), (-0.8, ComparisonOutcome.WORSE)],
)
def test_large_difference_is_detected(relative_improvement, expected_outcome):
    results = [
        simulate_comparison(np.random.default_rng(seed), 6, relative_improvement) for seed in range(20)
    ]
    assert {result.outcome for result in results} == {expected_outcome}


def test_small_test_set_reports_additional_review_minutes():
    result = simulate_comparison(np.random.default_rng(0), 1, relative_improvement=0.9, clip_count=12)
    assert (result.outcome, result.confidence_interval) == (ComparisonOutcome.INCONCLUSIVE, None)
    assert f"review about {result.additional_review_minutes} more minutes" in format_comparison(result)


def test_interval_of_many_groups_matches_normal_approximation():
    edit_counts = np.random.default_rng(0).poisson(2, 400)
    error_counts = ErrorCounts(edit_counts, np.full(400, 10))
    lower_bound, upper_bound = compute_confidence_interval(error_counts, range(400))
    standard_error = edit_counts.std() / 10 / np.sqrt(400)
    assert (upper_bound - lower_bound) / 2 == pytest.approx(1.96 * standard_error, rel=0.1)
