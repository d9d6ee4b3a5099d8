"""Stored model drafts: conversion to and from Hypothesis, draft selection and review priority."""

from collections.abc import Sequence
from statistics import fmean

from annotate.corpus.segments import IMPORTED_MODEL, get_span, set_segment_text
from annotate.corpus.status import PENDING_STATUSES, set_segment_status
from earmark.audio.samples import to_seconds
from earmark.evaluation.metrics import compute_edit_distance
from earmark.formats.manifest import Split
from earmark.languages.registry import UNDETERMINED_LANGUAGE, get_language
from earmark.transcript import Hypothesis, Word
from storage.tables import Draft, Recording, Segment, SegmentStatus

FAILED_DRAFT_PRIORITY_BONUS = 1.0  # errors per second, added for an empty draft or a repetition loop


def create_draft(
    hypothesis: Hypothesis, *, offset_samples: int, model: str, language: str, model_languages: Sequence[str]
) -> Draft:
    """Create a draft from the `hypothesis` of a segment that starts at `offset_samples` in its recording."""
    return Draft(
        model=model,
        language=language,
        model_languages=list(model_languages),
        text=hypothesis.text,
        words=shift_words(hypothesis.words, offset_samples),
        has_repetition=hypothesis.has_repetition,
    )


def convert_to_hypothesis(draft: Draft, offset_samples: int) -> Hypothesis:
    """Convert `draft` to a hypothesis whose word times are relative to `offset_samples`."""
    return Hypothesis(tuple(shift_words(draft.words, -offset_samples)), draft.has_repetition)


def shift_words(words: Sequence[Word], shift_samples: int) -> list[Word]:
    """Return `words` with `shift_samples` added to their positions."""
    return [
        Word(word.text, word.start + shift_samples, word.end + shift_samples, word.confidence)
        for word in words
    ]


def find_draft(segment: Segment, model: str, language: str) -> Draft | None:
    """Return the draft of `segment` that `model` made for `language`, if there is one."""
    for draft in segment.drafts:
        if draft.model == model and draft.language == language:
            return draft
    return None


def get_newest_drafts(segment: Segment) -> dict[str, Draft]:
    """Return each model's newest draft of `segment`, by model name."""
    return {draft.model: draft for draft in segment.drafts}  # drafts are ordered by ID, so the last one wins


def list_review_drafts(segment: Segment) -> list[Draft]:
    """Return the drafts to show in review, the preferred one first.

    The models selected for the recording and imported text come first, then other models that support the
    segment's language.
    """
    selected_models = list(dict.fromkeys([*segment.recording.model_names, IMPORTED_MODEL]))
    newest_drafts = get_newest_drafts(segment)
    selected_drafts = [newest_drafts[model] for model in selected_models if model in newest_drafts]
    other_drafts = [
        draft
        for draft in newest_drafts.values()
        if draft.model not in selected_models and segment.language in draft.model_languages
    ]
    other_drafts.sort(key=lambda draft: get_model_rank(segment.recording, draft.model))
    return selected_drafts + other_drafts


def list_unqueued_drafts(segment: Segment) -> list[Draft]:
    """Return each model's newest draft of a segment that is not in review, the preferred one first.

    The order depends only on the recording and the language, so that all segments show the same model.
    """

    def get_sort_key(draft: Draft) -> tuple[bool, int, str]:
        lacks_language = (
            segment.language != UNDETERMINED_LANGUAGE
            and bool(draft.model_languages)
            and segment.language not in draft.model_languages
        )
        return lacks_language, get_model_rank(segment.recording, draft.model), draft.model

    return sorted(get_newest_drafts(segment).values(), key=get_sort_key)


def get_model_rank(recording: Recording, model: str) -> int:
    """Return the index of `model` in the preference order of `recording`. Unlisted models rank last."""
    names = [*recording.model_names, IMPORTED_MODEL, *recording.transcription_models]
    return names.index(model) if model in names else len(names)


def apply_preferred_draft(segment: Segment, reset_text: bool = False) -> None:
    """Update the text, status and priority of a pending segment from its drafts.

    Text that has a revision is kept, unless `reset_text` is set, which discards find-and-replace changes.
    """
    if segment.status not in PENDING_STATUSES:
        return
    drafts = list_review_drafts(segment)
    if not drafts:
        return
    set_segment_status(segment, SegmentStatus.UNREVIEWED)
    if segment.version is None or reset_text:
        segment.version = None
        set_segment_text(segment, drafts[0].text)
    if segment.split == Split.TRAIN:
        segment.priority = compute_review_priority(segment, drafts)


def compute_review_priority(segment: Segment, drafts: Sequence[Draft]) -> float:
    """Estimate errors per second from word confidences and from disagreement between `drafts`."""
    language = get_language(segment.language)
    preferred_draft, *other_drafts = drafts
    scored_draft = next((draft for draft in drafts if draft.words), preferred_draft)
    expected_error_count = sum(
        (1 - word.confidence) * len(language.tokenize_text(word.text)) for word in scored_draft.words
    )
    if other_drafts:
        expected_error_count += fmean(
            compute_edit_distance(preferred_draft.text, draft.text, language).edit_count
            for draft in other_drafts
        )
    priority = expected_error_count / to_seconds(get_span(segment).sample_count)
    if preferred_draft.has_repetition or not preferred_draft.text:
        priority += FAILED_DRAFT_PRIORITY_BONUS
    return float(priority)
