"""Changes to a transcript's words for readers: capitalization across segments, and transliteration."""

from collections.abc import Container, Iterable
from dataclasses import replace

from earmark.audio.samples import Span
from earmark.formats.paragraphs import MAX_PAUSE_SAMPLES
from earmark.languages.normalization import PUNCTUATION
from earmark.languages.sentences import CapitalizationEvidence, has_sentence_end
from earmark.languages.uzbek_scripts import Script, transliterate_text
from earmark.transcript import Segment, Transcript


def lowercase_continuations(transcript: Transcript, edited_spans: Container[Span] = ()) -> Transcript:
    """Remove the capital from each segment that continues its speaker's sentence.

    A model sees one segment at a time, so it capitalizes each. The segments at `edited_spans` have text that
    a person wrote, whose capital may be deliberate.
    """
    if set(transcript.text).isdisjoint(PUNCTUATION):  # nothing shows where a sentence ends
        return transcript
    evidence = CapitalizationEvidence(
        [segment.hypothesis.text for segment in transcript.segments if segment.span not in edited_spans],
        [segment.hypothesis.text for segment in transcript.segments if segment.span in edited_spans],
    )
    previous_segments: dict[str | None, Segment] = {}
    segments = []
    for segment in transcript.segments:
        if segment.hypothesis.words:
            first_word, *other_words = (word.text for word in segment.hypothesis.words)
            if _is_continuation(
                previous_segments.get(segment.speaker), segment
            ) and evidence.should_lowercase(first_word, is_model_output=segment.span not in edited_spans):
                segment = _replace_word_texts(segment, [first_word.lower(), *other_words])
            previous_segments[segment.speaker] = segment
        segments.append(segment)
    return replace(transcript, segments=segments)


def transliterate_segments(
    transcript: Transcript, script: Script, uzbek_spans: Container[Span]
) -> Transcript:
    """Write the segments of `transcript` that are at `uzbek_spans` in `script`, keeping their word times."""
    segments = []
    for segment in transcript.segments:
        if segment.span in uzbek_spans:
            # The whole text is converted, because an annotation tag can span several words.
            word_texts = transliterate_text(segment.hypothesis.text, script).split()
            segment = _replace_word_texts(segment, word_texts)
        segments.append(segment)
    return replace(transcript, segments=segments)


def _is_continuation(previous: Segment | None, segment: Segment) -> bool:
    if previous is None or has_sentence_end(previous.hypothesis.text):
        return False
    return segment.span.start - previous.span.end < MAX_PAUSE_SAMPLES


def _replace_word_texts(segment: Segment, texts: Iterable[str]) -> Segment:
    words = tuple(
        replace(word, text=text) for word, text in zip(segment.hypothesis.words, texts, strict=True)
    )
    changed_segment = Segment(segment.span, replace(segment.hypothesis, words=words))
    vars(changed_segment).update(vars(segment))  # the attributes that are not tuple items, such as `speaker`
    return changed_segment
