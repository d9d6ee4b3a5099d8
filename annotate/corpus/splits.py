"""Assignment of new audio to train, dev and test.

Audio is grouped as coarsely as the target sizes allow: by speaker, else by recording, else in blocks.
"""

import random
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

from earmark.audio.samples import to_samples
from earmark.evaluation.comparison import MAX_TEST_SECONDS, TEST_SPLIT_FRACTION
from earmark.formats.manifest import Split

HELD_OUT_FRACTIONS = {Split.TEST: TEST_SPLIT_FRACTION, Split.DEV: 0.1}  # filled in this order
MAX_HELD_OUT_SAMPLES = {Split.TEST: to_samples(MAX_TEST_SECONDS), Split.DEV: to_samples(3600)}
MAX_BLOCK_SAMPLES = to_samples(180)
MIN_BLOCK_COUNT = 25  # blocks shrink so that a small corpus still has this many
ATTEMPTS_PER_GROUPING = 20

# A deficit is the fraction of its target size that a split lacks.
ACCEPTABLE_SPLIT_DEFICIT = 0.3  # above this, a finer grouping is tried
MAX_SPLIT_DEFICIT = 0.75  # above this, a speaker may be assigned to a second split
NEGLIGIBLE_TOTAL_DEFICIT = 0.1  # below this, no more attempts are made
MIN_DEFICIT_IMPROVEMENT = 0.05  # a plan must reduce the total deficit by this much to replace another
MAX_OVERSHOOT_FACTOR = 2.2  # of a held-out split's fraction of the corpus

# A small corpus with several speakers keeps them disjoint, because later speakers may fill the deficits.
SMALL_CORPUS_SAMPLES = to_samples(600)
MIN_DISJOINT_SPEAKERS = 3


@dataclass(frozen=True)
class SplitUnit:
    """Audio that must stay within one split. The units of a recording are given in time order."""

    recording_id: int
    speaker: str | None
    sample_count: int


@dataclass(frozen=True)
class _SplitPlan:
    splits: list[Split]  # one per unit
    deficits: list[float]  # one per split

    def is_better_than(self, other: "_SplitPlan") -> bool:
        return sum(self.deficits) < sum(other.deficits) - MIN_DEFICIT_IMPROVEMENT


def assign_splits(
    units: Sequence[SplitUnit],
    assigned_samples: Mapping[Split, int],
    speaker_splits: Mapping[str, set[Split]],
) -> list[Split]:
    """Return a split for each of `units`.

    `assigned_samples` and `speaker_splits` describe the existing corpus: the size of each split, and the
    splits in which each speaker occurs.
    """
    total_samples = sum(assigned_samples.values()) + sum(unit.sample_count for unit in units)
    target_samples = {
        split: min(fraction * total_samples, MAX_HELD_OUT_SAMPLES[split])
        for split, fraction in HELD_OUT_FRACTIONS.items()
    }
    target_samples[Split.TRAIN] = total_samples - sum(target_samples.values())
    pinned_speakers = {speaker: min(splits) for speaker, splits in speaker_splits.items() if len(splits) == 1}
    plan = _search_plan(units, assigned_samples, target_samples, pinned_speakers)

    speakers = {*speaker_splits, *(unit.speaker for unit in units)}
    may_unpin_speakers = len(speakers) < MIN_DISJOINT_SPEAKERS or total_samples > SMALL_CORPUS_SAMPLES
    if max(plan.deficits) > MAX_SPLIT_DEFICIT and may_unpin_speakers:
        unpinned_plan = _search_plan(units, assigned_samples, target_samples, pinned_speakers={})
        if unpinned_plan.is_better_than(plan):
            return unpinned_plan.splits
    return plan.splits


def _search_plan(
    units: Sequence[SplitUnit],
    assigned_samples: Mapping[Split, int],
    target_samples: Mapping[Split, float],
    pinned_speakers: Mapping[str, Split],
) -> _SplitPlan:
    """Sample plans with successively finer groupings until every deficit is acceptable."""
    total_samples = sum(target_samples.values())
    groupings: list[Sequence[Hashable]] = [
        [unit.speaker or unit.recording_id for unit in units],
        [unit.recording_id for unit in units],
        _group_into_blocks(units, min(MAX_BLOCK_SAMPLES, total_samples / MIN_BLOCK_COUNT)),
    ]
    pinned_splits = [pinned_speakers.get(unit.speaker) if unit.speaker else None for unit in units]
    rng = random.Random(round(total_samples))
    best_plan = None
    for group_keys in groupings:
        for _ in range(ATTEMPTS_PER_GROUPING):
            plan = _sample_plan(units, group_keys, pinned_splits, assigned_samples, target_samples, rng)
            if best_plan is None or plan.is_better_than(best_plan):
                best_plan = plan
            if sum(best_plan.deficits) < NEGLIGIBLE_TOTAL_DEFICIT:
                break
        if best_plan and max(best_plan.deficits) <= ACCEPTABLE_SPLIT_DEFICIT:
            break
    assert best_plan is not None
    return best_plan


def _group_into_blocks(units: Sequence[SplitUnit], block_samples: float) -> list[tuple[int, int]]:
    """Return the (recording ID, block index) of each unit."""
    elapsed_samples: dict[int, int] = defaultdict(int)
    block_keys = []
    for unit in units:
        block_index = int(elapsed_samples[unit.recording_id] // block_samples)
        block_keys.append((unit.recording_id, block_index))
        elapsed_samples[unit.recording_id] += unit.sample_count
    return block_keys


def _sample_plan(
    units: Sequence[SplitUnit],
    group_keys: Sequence[Hashable],
    pinned_splits: Sequence[Split | None],
    assigned_samples: Mapping[Split, int],
    target_samples: Mapping[Split, float],
    rng: random.Random,
) -> _SplitPlan:
    """Fill test, then dev, with groups in random order, and assign the remaining groups to train."""
    split_samples = {split: assigned_samples.get(split, 0) for split in target_samples}
    group_samples: dict[Hashable, int] = defaultdict(int)
    for unit, group_key, pinned_split in zip(units, group_keys, pinned_splits, strict=True):
        if pinned_split:
            split_samples[pinned_split] += unit.sample_count
        else:
            group_samples[group_key] += unit.sample_count

    unassigned_groups = dict(rng.sample(list(group_samples.items()), len(group_samples)))
    group_splits = {}
    for split, fraction in HELD_OUT_FRACTIONS.items():
        for group_key, sample_count in list(unassigned_groups.items()):
            if split_samples[split] + sample_count / 2 < target_samples[split]:
                group_splits[group_key] = split
                split_samples[split] += unassigned_groups.pop(group_key)
        # A held-out split that is too large is preferable to one that is too small, up to a limit.
        min_samples = (1 - ACCEPTABLE_SPLIT_DEFICIT) * target_samples[split]
        max_samples = MAX_OVERSHOOT_FACTOR * fraction * sum(target_samples.values())
        if unassigned_groups and split_samples[split] < min_samples:
            smallest_key = min(unassigned_groups, key=unassigned_groups.__getitem__)
            if split_samples[split] + unassigned_groups[smallest_key] <= max_samples:
                group_splits[smallest_key] = split
                split_samples[split] += unassigned_groups.pop(smallest_key)
    split_samples[Split.TRAIN] += sum(unassigned_groups.values())

    splits = [
        pinned_split or group_splits.get(group_key, Split.TRAIN)
        for pinned_split, group_key in zip(pinned_splits, group_keys, strict=True)
    ]
    deficits = [max(0.0, 1 - split_samples[split] / target) for split, target in target_samples.items()]
    return _SplitPlan(splits, deficits)
