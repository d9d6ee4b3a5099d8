"""Selection of the column that most likely fits a recording of unknown language."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from annotate.corpus.drafts import find_draft
from earmark.languages.registry import UNDETERMINED_LANGUAGE
from storage.tables import Draft, Segment

# A model is less confident on a language that it was not trained on. Both values are mean word confidences.
MIN_CONFIDENCE = 0.5
MIN_CONFIDENCE_MARGIN = 0.05


def suggest_complete_model(segments: Sequence[Segment], models: Sequence[str]) -> str | None:
    """Suggest one of those `models` that have transcribed all `segments` without a given language."""
    drafts_by_model = {}
    for model in models:
        drafts = [find_draft(segment, model, UNDETERMINED_LANGUAGE) for segment in segments]
        if drafts and all(drafts):
            drafts_by_model[model] = list(filter(None, drafts))
    return suggest_model(drafts_by_model)


def suggest_model(drafts_by_model: Mapping[str, Sequence[Draft]]) -> str | None:
    """Return the model that is clearly the most confident, or None if fewer than two can be compared."""
    if len(drafts_by_model) < 2:
        return None
    confidences = {model: compute_mean_confidence(drafts) for model, drafts in drafts_by_model.items()}
    best, second, *_ = sorted(confidences, key=confidences.__getitem__, reverse=True)
    if confidences[best] < max(MIN_CONFIDENCE, confidences[second] + MIN_CONFIDENCE_MARGIN):
        return None
    return best


def compute_mean_confidence(drafts: Sequence[Draft]) -> float:
    """Average the word confidences of each draft, and then the drafts. An empty or looping draft counts 0."""
    confidences = [
        fmean(word.confidence for word in draft.words) if draft.words and not draft.has_repetition else 0
        for draft in drafts
    ]
    return fmean(confidences)
