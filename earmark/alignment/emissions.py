"""A CTC model's output for a whole recording, as costs that are comparable between models."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from earmark.alignment.alphabet import BLANK_ID, FIRST_LETTER_ID, WILDCARD_ID, Alphabet
from earmark.audio.samples import Span

MARGIN_STEPS_PER_NAT = 8  # margins are stored in one byte
MAX_MARGIN = 255
# A margin costs 1 from this fraction of the median margin of a wrong letter. The scale is relative, because
# a weak model's margins are all small.
FULL_COST_MARGIN_FRACTION = 0.6
WILDCARD_COST = 0.2  # for each letter that a wildcard matches
WILDCARD_BLANK_COST = 0.02  # for each blank frame, so that a wildcard ends at a pause
_SCALE_FRAME_COUNT = 20_000


class ClipEmissions(NamedTuple):
    """The output for one clip. A margin is a character's log-probability below that of the frame's best."""

    margins: NDArray[np.uint8]  # shaped (frames, Alphabet.size)
    bounds: NDArray[np.int64]  # shaped (frames, 2): the start and end sample of each frame


def convert_log_probs(log_probs: np.ndarray, span: Span, alphabet: Alphabet) -> ClipEmissions:
    """Convert the `log_probs`, shaped (frames, classes), of the clip at `span` to margins over `alphabet`.

    A frame whose best class has several letters, as in a subword vocabulary, becomes one frame per letter.
    """
    class_margins = (log_probs.max(axis=1, keepdims=True) - log_probs) * MARGIN_STEPS_PER_NAT
    # Rounded up, so that only the best class has a margin of 0.
    class_margins = np.ceil(np.nan_to_num(class_margins).clip(0, MAX_MARGIN)).astype(np.uint8)
    margins = np.full((len(log_probs), alphabet.size), MAX_MARGIN, np.uint8)
    for class_index, ids in enumerate(alphabet.class_ids):
        np.minimum(margins[:, ids[0]], class_margins[:, class_index], out=margins[:, ids[0]])
    edges = span.start + np.arange(len(log_probs) + 1) * span.sample_count // max(1, len(log_probs))
    bounds = np.stack([edges[:-1], edges[1:]], axis=1)

    best_classes = log_probs.argmax(axis=1)
    lengths = np.array([len(ids) for ids in alphabet.class_ids])[best_classes]
    is_repeat = (np.diff(best_classes, prepend=-1) == 0) & (lengths > 1)
    margins[is_repeat, BLANK_ID] = 0
    lengths[is_repeat] = 1
    first_rows = np.cumsum(lengths) - lengths
    margins = margins.repeat(lengths, axis=0)
    for frame in np.flatnonzero(lengths > 1):
        for row, letter_id in enumerate(alphabet.class_ids[best_classes[frame]][1:], first_rows[frame] + 1):
            margins[row] = MAX_MARGIN
            margins[row, letter_id] = 0
    return ClipEmissions(margins, bounds.repeat(lengths, axis=0))


class Emissions:
    """The frames of all clips of a recording. Costs are in units of one wrong character."""

    def __init__(self, clips: Sequence[ClipEmissions]) -> None:
        """Concatenate `clips`, which are in time order. There must be at least one."""
        self._margins = np.concatenate([clip.margins for clip in clips])
        self.bounds = np.concatenate([clip.bounds for clip in clips])
        self.frame_count = len(self._margins)
        self.best_ids = self._margins.argmin(axis=1)
        self.is_letter = self.best_ids != BLANK_ID
        is_run_start = np.diff(self.best_ids, prepend=-1) != 0
        self.letter_frames = np.flatnonzero(is_run_start & self.is_letter)  # one for each decoded letter
        # A letter counts once, however many frames the model repeats it for.
        run_indices = np.cumsum(is_run_start) - 1
        run_lengths = np.bincount(run_indices)[run_indices]
        self.letter_weights = np.where(self.is_letter, 1 / run_lengths, 0).astype(np.float32)
        self._full_cost_margin = FULL_COST_MARGIN_FRACTION * self._estimate_wrong_letter_margin()

    def compute_costs(self, frames: slice) -> NDArray[np.float32]:
        """Return the cost, from 0 to 1, of each character at each of `frames`."""
        costs = np.minimum(self._margins[frames] / np.float32(self._full_cost_margin), 1)
        is_letter = self.is_letter[frames]
        costs[:, WILDCARD_ID] = np.where(is_letter, WILDCARD_COST, WILDCARD_BLANK_COST)
        costs[is_letter] *= self.letter_weights[frames][is_letter, None]
        return np.asarray(costs, np.float32)

    def _estimate_wrong_letter_margin(self) -> float:
        """Return the median margin, at one letter's frame, of a letter that was decoded far from it."""
        frames = self.letter_frames[:: 1 + len(self.letter_frames) // _SCALE_FRAME_COUNT]
        other_ids = np.roll(self.best_ids[frames], len(frames) // 2)
        margins = self._margins[frames, other_ids][other_ids >= FIRST_LETTER_ID]
        margins = margins[margins > 0]
        return float(np.median(margins)) if len(margins) else MAX_MARGIN
