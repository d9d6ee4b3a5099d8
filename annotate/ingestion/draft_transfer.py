"""Keeping the models' transcripts of a recording when an import replaces its segments."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial

from annotate.corpus.drafts import create_draft, find_draft
from annotate.corpus.segment_index import SegmentIndex
from annotate.corpus.segments import get_span
from annotate.ingestion.planning import list_active_overlaps
from earmark.transcript import Hypothesis, Word
from storage.tables import Draft, Segment


def transfer_drafts(
    replaced_segments: Iterable[Segment], index: SegmentIndex, new_segments: Sequence[Segment]
) -> None:
    """Copy each drafted word of `replaced_segments`, which are in time order, to the nearest new segment."""
    new_segment_set = set(new_segments)
    words_by_target: dict[tuple[Segment, str, str], list[Word]] = defaultdict(list)
    source_drafts: dict[tuple[str, str], Draft] = {}  # by model and language
    for source in replaced_segments:
        targets = [
            other for other in list_active_overlaps(index, get_span(source)) if other in new_segment_set
        ]
        if not targets:
            continue
        for draft in source.drafts:
            source_drafts[draft.model, draft.language] = draft
            for word in draft.words:
                target = min(targets, key=partial(_measure_distance, word))
                words_by_target[target, draft.model, draft.language].append(_clamp_word(word, target))
    for (target, model, language), words in words_by_target.items():
        if find_draft(target, model, language) is None:
            draft = create_draft(
                Hypothesis(tuple(words)),
                offset_samples=0,
                model=model,
                language=language,
                model_languages=source_drafts[model, language].model_languages,
            )
            target.drafts.append(draft)


def _measure_distance(word: Word, segment: Segment) -> int:
    center = (word.start + word.end) // 2
    return max(segment.start - center, center - segment.end, 0)


def _clamp_word(word: Word, segment: Segment) -> Word:
    start, end = (min(max(position, segment.start), segment.end) for position in (word.start, word.end))
    return Word(word.text, start, end, word.confidence)
