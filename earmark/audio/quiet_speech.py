"""Finding speech that is far quieter than the speech next to it, such as the far end of a call."""

import numpy as np
from numpy.typing import NDArray

from earmark.audio.loudness import (
    TARGET_RMS,
    Levels,
    convert_to_decibels,
    get_neighborhoods,
)
from earmark.audio.samples import find_runs

# Durations are in frames of 32 ms.
QUIET_MARGIN_DB = 18  # every frame of a quiet passage is this far below the loud speech
MIN_LEVEL_CHANGE_DB = 24  # between two speakers; one speaker's phrases differ by less
MIN_PASSAGE_FRAMES = 16
MIN_SPEECH_FRAMES = 16  # breaths, clicks and line echo are usually shorter
MIN_MODULATION_DB = 10  # of syllables above the noise floor
SYLLABLE_RANGE_DB = 15  # below the loudest syllables of a passage
# Levels relative to the loud speech. More gain than to BOOSTED_LEVEL_DB makes VAD detect more breaths.
BOOSTED_LEVEL_DB = -QUIET_MARGIN_DB
MIN_BOOSTED_LEVEL_DB = -50
NEIGHBOR_FRAMES = 96  # on each side, in which the loud speech is measured
GUARD_FRAMES = 3  # at each end of a passage, which contain the loud speech's decay and onset
BOUNDARY_SEARCH_FRAMES = 20


def compute_quiet_speech_gains(frame_rms: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return per-frame gains that raise each quiet passage of the normalized `frame_rms` to BOOSTED_LEVEL_DB.

    The gain is 1 elsewhere, and in pauses that contain only stationary noise.
    """
    gains = np.ones_like(frame_rms)
    for start, end in find_runs(frame_rms < TARGET_RMS * 10 ** (-QUIET_MARGIN_DB / 20)):
        # A passage at the edge of the window continues in the adjacent window.
        inner_start = start + GUARD_FRAMES if start > 0 else start
        inner_end = end - GUARD_FRAMES if end < len(frame_rms) else end
        if inner_end - inner_start < MIN_SPEECH_FRAMES:
            continue
        levels = convert_to_decibels(frame_rms[inner_start:inner_end] / np.float32(TARGET_RMS))
        passage_level = np.percentile(levels, 95)
        if MIN_BOOSTED_LEVEL_DB < passage_level < BOOSTED_LEVEL_DB and _is_modulated(levels, levels):
            gains[inner_start:inner_end] = 10 ** ((BOOSTED_LEVEL_DB - passage_level) / 20)
    return gains


def find_level_changes(
    levels: Levels, speech_probabilities: NDArray[np.float32], onset_threshold: float
) -> list[int]:
    """Return the sorted frame indices that separate quiet speech from much louder sound next to it."""
    sustained_levels = np.median(get_neighborhoods(levels, 1), axis=1)  # ignores clicks
    peak_levels = get_neighborhoods(sustained_levels, NEIGHBOR_FRAMES).max(axis=1)
    boundaries = set()
    for start, end in find_runs(sustained_levels < peak_levels - QUIET_MARGIN_DB):
        if end - start < MIN_PASSAGE_FRAMES:
            continue
        inner = slice(start + GUARD_FRAMES, end - GUARD_FRAMES)
        speech_levels = levels[inner][speech_probabilities[inner] >= onset_threshold]
        if not _is_modulated(speech_levels, levels[inner]):
            continue
        min_loud_level = np.percentile(speech_levels, 80) + MIN_LEVEL_CHANGE_DB
        search_frames = min(BOUNDARY_SEARCH_FRAMES, (end - start) // 3)
        sides = (
            (sustained_levels[max(0, start - NEIGHBOR_FRAMES) : start], start),
            (sustained_levels[end : end + NEIGHBOR_FRAMES], end - search_frames),
        )
        for neighbor_levels, search_start in sides:
            if (neighbor_levels >= min_loud_level).any():
                search = slice(search_start, search_start + search_frames)
                # The probability locates a pause, and the level decides where there is none.
                costs = speech_probabilities[search] + levels[search] / 100
                boundaries.add(search_start + int(costs.argmin()))
    return sorted(boundaries)


def _is_modulated(levels: Levels, passage_levels: Levels) -> bool:
    """Return whether enough of `levels` are far enough above the passage's noise floor to be syllables."""
    if len(levels) < MIN_SPEECH_FRAMES:
        return False
    threshold = max(passage_levels.min() + MIN_MODULATION_DB, np.percentile(levels, 95) - SYLLABLE_RANGE_DB)
    return bool(np.count_nonzero(levels > threshold) >= MIN_SPEECH_FRAMES)
