"""Forced alignment: from an untimed transcript and a CTC model's emissions to verified, timed segments."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from earmark.alignment.alphabet import collapse_wildcards
from earmark.alignment.emissions import Emissions
from earmark.alignment.script import ScriptWord
from earmark.alignment.timed_words import TimedWord, build_timed_words
from earmark.alignment.verification import estimate_typical_error_rate, find_issue
from earmark.alignment.viterbi import find_best_path
from earmark.alignment.word_times import clamp_word
from earmark.audio.samples import Span, to_samples
from earmark.audio.segmentation import MAX_SEGMENT_SAMPLES
from earmark.formats.alignment_issues import AlignmentIssue
from earmark.transcript import Word

PADDING_SAMPLES = to_samples(0.3)  # on each side, up to the middle of the pause
MAX_SPEECH_SAMPLES = MAX_SEGMENT_SAMPLES - 2 * PADDING_SAMPLES
MIN_SPEECH_SAMPLES = to_samples(0.1)  # a shorter group is not spoken, and joins a neighbor
MIN_PAUSE_SAMPLES = to_samples(0.15)  # a cut in a shorter pause may damage a word
MAX_OMITTED_PAUSE_SAMPLES = to_samples(1.0)  # within a segment that has no text
MAX_INSERTION_SAMPLES = to_samples(2.0)  # omitted speech that stays in the sentence that it interrupts
PUNCTUATION_BONUS_SAMPLES = to_samples(0.15)  # added to a pause when a long sentence is split

type _Group = list[TimedWord]


@dataclass(frozen=True)
class AlignedSegment:
    """A span with its part of the transcript. Word positions are samples from the start of the recording."""

    span: Span
    words: tuple[Word, ...]  # empty if the transcript omits this speech
    speaker: str | None
    issue: AlignmentIssue | None  # None if the speech confirms the text

    @property
    def text(self) -> str:
        """The words, joined by spaces."""
        return " ".join(word.text for word in self.words)


def align_script(
    words: Sequence[ScriptWord],
    emissions: Emissions,
    sample_count: int,
    on_block: Callable[[], None] | None = None,
) -> list[AlignedSegment]:
    """Cut a recording of `sample_count` samples into disjoint segments that hold all of `words`, in order.

    `words` must not be empty. `on_block` is called regularly, and may raise to stop the alignment.
    """
    token_ids = [collapse_wildcards(word.token_ids) for word in words]
    path = find_best_path(emissions, token_ids, [word.starts_sentence for word in words], on_block)
    sentences = _group_sentences(build_timed_words(words, path, emissions))
    groups = _merge_groups([part for sentence in sentences for part in _split_long_group(sentence)])
    typical_error_rate = estimate_typical_error_rate(groups)
    segments = []
    for group, span in zip(groups, _pad_spans(list(map(_get_span, groups)), sample_count), strict=True):
        spoken_words = [word for word in group if word.span.sample_count] or group
        speakers = {word.source.speaker for word in spoken_words if word.source}
        speaker = speakers.pop() if len(speakers) == 1 else None
        issue = find_issue(group, typical_error_rate)
        segments.append(AlignedSegment(span, _join_words(group, span), speaker, issue))
    return segments


def _get_span(group: _Group) -> Span:
    """Return the extent of the speech of `group`. The position of an unspoken word is arbitrary."""
    spoken_words = [word for word in group if word.span.sample_count] or group[:1]
    return Span(spoken_words[0].span.start, spoken_words[-1].span.end)


def _group_sentences(words: Sequence[TimedWord]) -> list[_Group]:
    """Group `words` by sentence. Omitted speech forms its own groups, unless it is a short insertion."""
    groups: list[_Group] = [[words[0]]]
    for previous, word in pairwise(words):
        if word.source is None:
            pause_samples = word.span.start - previous.span.end
            if previous.source or pause_samples > MAX_OMITTED_PAUSE_SAMPLES:
                groups.append([])
        elif word.source.starts_sentence:
            groups.append([])
        elif previous.source is None:
            has_interrupted_sentence = len(groups) > 1 and groups[-2][-1].source is not None
            if has_interrupted_sentence and _get_span(groups[-1]).sample_count <= MAX_INSERTION_SAMPLES:
                insertion = groups.pop()
                groups[-1] += insertion
            else:
                groups.append([])
        groups[-1].append(word)
    return groups


def _split_long_group(group: _Group) -> Iterator[_Group]:
    """Split `group` at its longest pauses, until each part has at most MAX_SPEECH_SAMPLES or one word."""
    start = 0
    while group[-1].span.end - group[start].span.start > MAX_SPEECH_SAMPLES and start < len(group) - 1:
        start_sample = group[start].span.start
        end = start + 1
        while end < len(group) - 1 and group[end].span.end - start_sample <= MAX_SPEECH_SAMPLES:
            end += 1
        cut = max(range(start + 1, end + 1), key=lambda index: _score_cut(group, index, start_sample))
        yield group[start:cut]
        start = cut
    yield group[start:]


def _score_cut(group: _Group, index: int, start_sample: int) -> float:
    """Score a cut before `index` by its pause, which counts for less if either part would be short."""
    previous, following = group[index - 1], group[index]
    pause_samples = following.span.start - previous.span.end
    if previous.source and previous.source.text[-1].isspace():
        pause_samples += PUNCTUATION_BONUS_SAMPLES // 2  # without word spaces, others may be within a word
        if not previous.source.text.rstrip()[-1].isalnum():
            pause_samples += PUNCTUATION_BONUS_SAMPLES
    shorter_part_samples = min(following.span.start - start_sample, group[-1].span.end - previous.span.end)
    return (pause_samples + 1) * min(1, 4 * shorter_part_samples / MAX_SPEECH_SAMPLES)


def _merge_groups(groups: Sequence[_Group]) -> list[_Group]:
    """Join each group to the previous one if it has no audio of its own, or if no pause separates them."""
    merged_groups = [groups[0]]
    previous_span = _get_span(groups[0])
    for group in groups[1:]:
        span = _get_span(group)
        previous_source, source = merged_groups[-1][-1].source, group[0].source
        is_speaker_change = previous_source and source and previous_source.speaker != source.speaker
        is_continuous = (
            span.start - previous_span.end < MIN_PAUSE_SAMPLES
            and span.end - previous_span.start <= MAX_SPEECH_SAMPLES
            and not is_speaker_change
        )
        if is_continuous or _lacks_audio(group, span) or _lacks_audio(merged_groups[-1], previous_span):
            merged_groups[-1] += group
            if not previous_span.sample_count:
                previous_span = span
            elif span.sample_count:
                previous_span = Span(previous_span.start, span.end)
        else:
            merged_groups.append(group)
            previous_span = span
    return merged_groups


def _lacks_audio(group: _Group, span: Span) -> bool:
    return span.sample_count < MIN_SPEECH_SAMPLES and group[0].source is not None and bool(group[0].issue)


def _pad_spans(spans: Sequence[Span], sample_count: int) -> list[Span]:
    midpoints = [(previous.end + following.start) // 2 for previous, following in pairwise(spans)]
    return [
        Span(max(span.start - PADDING_SAMPLES, min_start), min(span.end + PADDING_SAMPLES, max_end))
        for span, (min_start, max_end) in zip(spans, pairwise([0, *midpoints, sample_count]), strict=True)
    ]


def _join_words(group: _Group, span: Span) -> tuple[Word, ...]:
    """Return the whitespace-separated words of `group`, which may each consist of several syllables."""
    words: list[Word] = []
    is_open = False  # the last word continues
    for timed_word in group:
        if timed_word.source is None:
            continue
        text = timed_word.source.text
        confidence = 0.0
        if not timed_word.issue:
            confidence = max(0.0, 1 - timed_word.cost / len(timed_word.source.token_ids))
        start, end = timed_word.span
        for index, part in enumerate(text.split()):
            if index == 0 and is_open and not text[0].isspace():
                head = words.pop()
                words.append(Word(head.text + part, head.start, end, min(head.confidence, confidence)))
            else:
                words.append(Word(part, start, end, confidence))
            if any(map(str.isalnum, part)):
                start = end  # detached punctuation has no duration
            elif index > 0 or not is_open:
                words[-1] = Word(words[-1].text, start, start, confidence)
        is_open = not text[-1].isspace()
    return tuple(clamp_word(word, span) for word in words)
