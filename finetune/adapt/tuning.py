"""Coordinate search of the shallow fusion weights on dev."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from earmark.decoding.ctc import decode_ctc
from earmark.decoding.language_model import FusionWeights, NgramLanguageModel
from earmark.formats.manifest import ManifestEntry
from earmark.transcript import Hypothesis
from earmark.utils.progress import ProgressCallback, ProgressEvent, ProgressStage
from finetune.scoring import DevScore, score_hypotheses
from finetune.workers import WorkerPool

MAX_TUNING_SECONDS = 600  # of dev, which is enough for three weights
SEARCH_PASSES = 2
CANDIDATE_VALUES = {
    "lm_weight": (0.1, 0.3, 0.6, 1.0, 1.5),
    "insertion_bonus": (-1.5, 0.0, 1.5, 3.0),
    "oov_penalty": (-6.0, -4.0, -2.0, 0.0),
}


def decode_log_probs(
    vocabulary: Sequence[str],
    language_models: Sequence[NgramLanguageModel | None],
    batch: Sequence[np.ndarray],
) -> list[list[Hypothesis]]:
    """Decode each clip's log-probabilities with each of `language_models`. Word times are in frames."""
    return [
        [decode_ctc(log_probs, vocabulary, len(log_probs), model) for model in language_models]
        for log_probs in batch
    ]


@dataclass(frozen=True)
class FusionTuner:
    """Decodes the stored log-probabilities of dev with different language models."""

    entries: Sequence[ManifestEntry]
    log_probs: Sequence[np.ndarray]
    vocabulary: Sequence[str]
    pool: WorkerPool

    def score_models(self, language_models: Sequence[NgramLanguageModel | None]) -> list[DevScore]:
        """Score dev with each of `language_models`, where None is greedy decoding."""
        decode = partial(decode_log_probs, self.vocabulary, language_models)
        by_model = zip(*self.pool.map_chunks(decode, self.log_probs), strict=True)
        return [score_hypotheses(self.entries, [item.text for item in hypotheses]) for hypotheses in by_model]

    def tune_weights(self, model: NgramLanguageModel, on_progress: ProgressCallback) -> NgramLanguageModel:
        """Search one fusion weight at a time, from those of `model`. `on_progress` counts the trials."""
        names = [name for name in CANDIDATE_VALUES if model.language.has_word_spaces or name != "oov_penalty"]
        scores: dict[FusionWeights, float] = {}
        best = model.weights
        for name in names * SEARCH_PASSES:
            on_progress(ProgressEvent(ProgressStage.EVALUATING, len(scores)))
            candidates = [best, *(best._replace(**{name: value}) for value in CANDIDATE_VALUES[name])]
            if untried := [weights for weights in dict.fromkeys(candidates) if weights not in scores]:
                results = self.score_models([replace(model, weights=weights) for weights in untried])
                scores.update(zip(untried, (score.selection_score for score in results), strict=True))
            best = min(candidates, key=scores.__getitem__)
        return replace(model, weights=best)
